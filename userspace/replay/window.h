// The stretch of time that --since and --until ask for.
#pragma once

#include "replay/run.h"

namespace dnstrace {

// Its times are since the Unix epoch.
struct Window {
  Time since = Time::min();
  Time until = Time::max();

  bool contains(Time time) const { return since <= time && time <= until; }
  bool is_whole() const { return since == Time::min() && until == Time::max(); }
};

// Either text may be empty. A time of day alone is on the day that the runs show, for which they are read
// once more.
Result<Window> window_of(const std::string& since, const std::string& until, const std::vector<Run>& runs);

}  // namespace dnstrace
