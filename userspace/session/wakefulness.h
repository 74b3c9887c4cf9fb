// Decides when a tracer on standby should be awake.
#pragma once

#include <algorithm>

#include "base/time.h"

namespace dnstrace {

// It stays awake for a while after the last trouble. If it is woken again soon, that while is doubled, so a
// node with a steady trickle of failures ends up awake, and does not attach and detach all day.
class Wakefulness {
 public:
  explicit Wakefulness(Duration least) : least_(least), stay_(least) {}

  void note_trouble(Time now) {
    if (!wants_awake(now))
      stay_ = until_ > now - least_ * kSoon ? std::min(stay_ * 2, least_ * kLongest) : least_;
    until_ = now + stay_;
  }
  // Detaching and attaching the hooks can take seconds, which are no part of the stay.
  void note_waking(Time now) { until_ = now + stay_; }
  bool wants_awake(Time now) const { return now < until_; }
  Duration stay() const { return stay_; }

 private:
  // As multiples of the least stay.
  static constexpr int kSoon = 20;
  static constexpr int kLongest = 32;

  Duration least_;
  Duration stay_;
  Time until_ = Time::min();
};

}  // namespace dnstrace
