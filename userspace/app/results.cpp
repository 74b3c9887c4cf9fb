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

bool succeeded(int error) {
  if (error == 0 || error == EPIPE) return true;
  log::error(system_error("cannot write the results", error).message);
  return false;
}

}  // namespace

Result<UniqueFd> open_output(const Options& options) {
  if (!options.output_file.empty()) {
    auto file = create_file(options.output_file);
    if (!file) return Error{"--output-file: " + file.error().message};
    return file;
  }
  UniqueFd copy(fcntl(options.recording.path == "-" ? STDERR_FILENO : STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  if (!copy) return system_error("standard output", errno);
  return copy;
}

TextPrinter::Settings text_settings(const Options& options, int fd) {
  const char* type = std::getenv("TERM");
  const bool terminal = isatty(fd) != 0 && (type == nullptr || std::string_view(type) != "dumb");
  return {.colour = terminal && !is_set("NO_COLOR"),
          // A command's output would run into the count.
          .live_count = terminal && options.child.empty(),
          .all_hops = options.hops};
}

bool finish_writing(Writer& writer, StopSignals& signals, bool interrupted) {
  // A pager may take its time, but whoever sent a signal is waiting.
  const Time deadline = interrupted ? monotonic_now() + 2s : Time::max();
  while (!writer.wait_until_written(100ms)) {
    if (!signals.take() && monotonic_now() < deadline) continue;
    log::warn("the output's reader has stalled, so the end of the results is missing");
    break;
  }
  return succeeded(writer.error());
}

bool write_results(int fd, std::string_view text) {
  return succeeded(write_all(fd, text));
}

}  // namespace dnstrace
