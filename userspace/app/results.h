// Writes a command's results.
#pragma once

#include <chrono>
#include <functional>

#include "app/stop_signals.h"

namespace dnstrace {

// For a command that has all of its results at once. An error is logged.
bool write_results(int fd, std::string_view text);
// Calls `flush` until it says that all is written, or a signal comes.
void wait_for_reader(const std::function<bool(std::chrono::milliseconds)>& flush, StopSignals& signals,
                     bool interrupted);

}  // namespace dnstrace
