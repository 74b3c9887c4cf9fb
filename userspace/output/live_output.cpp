#include "output/live_output.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/log.h"
#include "output/json_printer.h"

namespace dnstrace {
namespace {

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

std::unique_ptr<Printer> make_printer(const TraceOptions& options, const std::string& node_name, int fd) {
  const std::string format = lower_case(options.output);
  if (format == "text") return std::make_unique<TextPrinter>(text_settings(options, fd));
  return std::make_unique<JsonPrinter>(
      JsonPrinter::Settings{.node = node_name, .all_hops = options.hops, .folds = format == "folded-json"});
}

}  // namespace

Result<UniqueFd> open_output(const TraceOptions& options) {
  if (!options.output_file.empty()) {
    auto file = create_file(options.output_file);
    if (!file) return Error{"--output-file: " + file.error().message};
    return file;
  }
  UniqueFd copy(fcntl(options.write == "-" ? STDERR_FILENO : STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  if (!copy) return system_error("standard output", errno);
  return copy;
}

TextPrinter::Settings text_settings(const TraceOptions& options, int fd) {
  const char* type = std::getenv("TERM");
  const bool terminal = isatty(fd) != 0 && (type == nullptr || std::string_view(type) != "dumb");
  winsize size{};
  if (terminal) ioctl(fd, TIOCGWINSZ, &size);
  return {.colour = terminal && !is_set("NO_COLOR"),
          .live_count = terminal && !options.shares_terminal,
          .all_hops = options.hops,
          .width = size.ws_col};
}

Status status_of_writing(int error) {
  return error == 0 || error == EPIPE ? Status() : system_error("cannot write the results", error);
}

LiveOutput::LiveOutput(const TraceOptions& options, std::string node_name, UniqueFd output)
    : node_name_(std::move(node_name)),
      is_for_a_person_(lower_case(options.output) == "text" && options.output_file.empty()),
      folds_(lower_case(options.output) != "json"),
      shares_terminal_(options.shares_terminal),
      fd_(output.get()),
      printer_(make_printer(options, node_name_, fd_)),
      writer_(std::move(output)) {}

void LiveOutput::announce(const std::vector<std::string>& data_path, size_t pods,
                          const std::vector<std::string>& blind_spots, bool stands_by) {
  const std::string banner =
      fmt::format("Tracing DNS and kubelet probes on {}{} ({}, {}).{}", printable(node_name_),
                  stands_by ? ", on standby" : "", printable(join(data_path, ", ")),
                  counted(pods, "pod", "pods"), shares_terminal_ ? "" : " Ctrl-C for a summary.");
  if (is_for_a_person_) {
    writer_.write(banner + '\n');
    writer_.wait_until_written(1s);
  } else {
    log::info(banner);
  }
  for (const std::string& spot : blind_spots) log::info("cannot see " + spot);
}

void LiveOutput::print(const Exchange& exchange, bool is_far_behind) {
  // Writing a line costs more than judging the exchange, and an event that is lost costs the verdict.
  if (is_far_behind && !(folds_ && exchange.failed())) {
    if (hurried_past_++ == 0)
      log::warn("exchanges come faster than they can be printed, so some are only counted");
    return;
  }
  if (!writer_.offer(printer_->exchange(exchange))) unprinted_++;
}

void LiveOutput::conclude(Summary& summary) {
  if (unprinted_ > 0) {
    summary.blind_spots.push_back(
        fmt::format("{} in the output: its reader was too slow (they are in the totals)",
                    counted(unprinted_, "exchange", "exchanges")));
  }
  if (hurried_past_ > 0) {
    summary.blind_spots.push_back(fmt::format(
        "{} in the output: they came faster than they could be printed (they are in the totals{})",
        counted(hurried_past_, "exchange", "exchanges"), folds_ ? "" : "; --fold prints less"));
  }
  writer_.write(printer_->summary(summary, monotonic_now()));
}

}  // namespace dnstrace
