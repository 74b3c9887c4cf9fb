#include "base/time.h"

#include <fmt/core.h>

namespace dnstrace {

Time monotonic_now() {
  return std::chrono::steady_clock::now();
}

Duration wall_clock_offset() {
  // The clocks cannot be read at once, and the jitter would put printed times out of order.
  static thread_local Duration offset{};
  const auto measure = [] {
    const Time now = monotonic_now();
    return std::chrono::system_clock::now().time_since_epoch() - now.time_since_epoch();
  };
  if (std::chrono::abs(measure() - offset) > 1ms) offset = std::min(measure(), measure());
  return offset;
}

std::string format_duration(Duration duration) {
  const double seconds = std::chrono::duration<double>(duration).count();
  if (duration < 100us) return fmt::format("{} us", microseconds(duration));
  if (duration < 10ms) return fmt::format("{:.1f} ms", seconds * 1000);
  if (duration < 1s) return fmt::format("{:.0f} ms", seconds * 1000);
  return duration < 10s ? fmt::format("{:.1f} s", seconds) : fmt::format("{:.0f} s", seconds);
}

}  // namespace dnstrace
