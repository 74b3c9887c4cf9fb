#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

namespace dnstrace {

using namespace std::chrono_literals;

using Duration = std::chrono::nanoseconds;
// A point on the monotonic clock that BPF programs read. A report shifts its times to count from the Unix
// epoch.
using Time = std::chrono::steady_clock::time_point;

inline Time time_at(int64_t nanoseconds) {
  return Time(Duration(nanoseconds));
}
inline int64_t nanoseconds_of(Time time) {
  return time.time_since_epoch().count();
}

// Whether a period of the clock has begun in between. Chores that go by this share their wake-ups.
inline bool is_new_period(Time last, Time now, Duration period) {
  return last.time_since_epoch() / period != now.time_since_epoch() / period;
}

Time monotonic_now();
// Add this to a Time to get the time since the Unix epoch.
Duration wall_clock_offset();

std::string rfc3339(Time wall_time);
// In the local zone, as strftime() takes `format`.
std::string local_time(Time wall_time, const char* format);
// "42 us", "0.3 ms", "1.5 s"
std::string format_duration(Duration duration);

inline Duration to_duration(const timespec& time) {
  return time.tv_sec * 1s + Duration(time.tv_nsec);
}

inline int64_t microseconds(Duration duration) {
  return std::chrono::duration_cast<std::chrono::microseconds>(duration).count();
}

}  // namespace dnstrace
