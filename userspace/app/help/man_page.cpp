#include "app/help/man_page.h"

#include <fmt/core.h>

#include <utility>

#include "base/text.h"
#include "base/version.h"

namespace dnstrace {
namespace {

constexpr std::string_view kPage = R"(.TH DNSTRACE 1 "" "{version}"
.SH NAME
dnstrace \- say where and why a Kubernetes node loses DNS queries and kubelet probes
.SH SYNOPSIS
.B dnstrace
[\fICOMMAND\fR] [\fIOPTION\fR...] [\fB\-\-\fR \fIPROGRAM\fR...]
.SH DESCRIPTION
dnstrace follows each query and probe through the kernel with eBPF.
When one fails, it says where it was lost, which rule, route or entry did it, and what to do.
It never alters a packet, rule, route or sysctl.
Tracing needs root, and Linux 5.10 or later with BTF.
.PP
On a broken node, begin with
.BR "dnstrace check" .
.PP
A PROGRAM after \fB\-\-\fR starts once tracing is ready,
and the trace stops when it has ended and its exchanges are settled.
.SH COMMANDS
{commands}.SH EXIT STATUS
.IP 0
Done.
.IP 1
\fBcheck\fR, or with \fB\-\-fail\fR: an exchange failed. With \fB\-\-expect\fR: that failure did not happen.
.IP 2
Bad usage, or a file that cannot be read or written.
.IP 3
Cannot trace here.
.IP 4
\fBcheck\fR, or with \fB\-\-fail\fR: nothing failed, but too little was seen to be sure.
.IP 5
PROGRAM failed.
.SH ENVIRONMENT
.IP NO_COLOR
Turns colour off.
.SH SEE ALSO
The manual, which the packages put in share/doc/dnstrace, has a runbook, and the reference for the JSON.
)";

std::string roff(std::string_view text) {
  // Keeps a leading quote or dot from being a request.
  std::string escaped = "\\&";
  for (const char each : text) {
    escaped += each == '-' ? "\\-" : each == '\\' ? "\\e" : each == '\'' ? "\\(aq" : std::string(1, each);
  }
  return escaped;
}

std::string entry(const OptionOutline& option) {
  const std::string flags = option.flags.empty() ? "" : "\\fB" + roff(join(option.flags, ", ")) + "\\fR ";
  return fmt::format(".TP\n{}\\fI{}\\fR\n{}\n", flags, roff(option.value), roff(option.help));
}

}  // namespace

std::string man_page(const std::vector<CommandOutline>& commands) {
  std::string sections;
  for (const CommandOutline& command : commands) {
    sections += fmt::format(".SS dnstrace {}\n{}.\n", command.name, roff(command.help));
    for (const OptionOutline& argument : command.arguments) sections += entry(argument);
    std::string group;
    for (const OptionOutline& option : command.options) {
      if (option.flags.back() == "--help") continue;
      if (std::exchange(group, option.group) != option.group)
        sections += fmt::format(".PP\n{}:\n", roff(group));
      sections += entry(option);
    }
  }
  return fmt::format(kPage, fmt::arg("version", program_version()), fmt::arg("commands", sections));
}

}  // namespace dnstrace
