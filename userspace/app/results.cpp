#include "app/results.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/log.h"

namespace dnstrace {
namespace {

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

}  // namespace

Result<UniqueFd> open_output(const Options& options) {
  if (!options.output_file.empty()) {
    auto file = open_file(options.output_file, O_WRONLY | O_CREAT | O_TRUNC);
    if (!file) return Error{"--output-file: " + file.error().message};
    return file;
  }
  UniqueFd copy(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  if (!copy) return system_error("standard output", errno);
  return copy;
}

TextPrinter::Settings text_settings(const Options& options, int fd, NodeState& node) {
  const char* type = std::getenv("TERM");
  const bool terminal = isatty(fd) != 0 && (type == nullptr || std::string_view(type) != "dumb");
  return {.colour = terminal && !is_set("NO_COLOR"),
          // A command's output would run into the count.
          .live_count = terminal && options.child.empty(),
          .all_hops = options.hops,
          .label_of = [&node](NetnsId netns) { return node.name_of(netns).label; }};
}

bool write_results(int fd, std::string_view text) {
  const int error = write_all(fd, text);
  if (error == 0 || error == EPIPE) return true;
  log::error(system_error("cannot write the results", error).message);
  return false;
}

}  // namespace dnstrace
