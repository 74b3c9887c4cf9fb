#include "base/time.h"

#include <fmt/core.h>

#include <array>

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

std::string local_time(Time wall_time, const char* format) {
  const time_t seconds = wall_time.time_since_epoch() / 1s;
  tm parts{};
  localtime_r(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), strftime(text.data(), text.size(), format, &parts)};
}

std::string rfc3339(Time wall_time) {
  const Duration since_epoch = wall_time.time_since_epoch();
  const time_t seconds = since_epoch / 1s;
  tm parts{};
  gmtime_r(&seconds, &parts);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", parts.tm_year + 1900, parts.tm_mon + 1,
                     parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
                     microseconds(since_epoch % 1s));
}

std::string format_duration(Duration duration) {
  const double seconds = std::chrono::duration<double>(duration).count();
  if (duration < 100us) return fmt::format("{} us", microseconds(duration));
  if (duration < 10ms) return fmt::format("{:.1f} ms", seconds * 1000);
  if (duration < 1s) return fmt::format("{:.0f} ms", seconds * 1000);
  return duration < 10s ? fmt::format("{:.1f} s", seconds) : fmt::format("{:.0f} s", seconds);
}

}  // namespace dnstrace
