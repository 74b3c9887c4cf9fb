#include "app/results.h"

#include "base/log.h"
#include "output/live_output.h"

namespace dnstrace {

bool write_results(int fd, std::string_view text) {
  const Status status = status_of_writing(write_all(fd, text));
  if (!status) log::error(status.error().message);
  return static_cast<bool>(status);
}

void wait_for_reader(const std::function<bool(std::chrono::milliseconds)>& flush, StopSignals& signals,
                     bool interrupted) {
  // A pager may take its time, but whoever sent a signal is waiting.
  const Time deadline = interrupted ? monotonic_now() + 2s : Time::max();
  while (!flush(100ms)) {
    if (!signals.take() && monotonic_now() < deadline) continue;
    log::warn("the output's reader has stalled, so the end of the results is missing");
    break;
  }
}

}  // namespace dnstrace
