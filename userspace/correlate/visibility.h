// What the tracer may have missed, and which exchanges that can have touched.
#pragma once

#include <array>
#include <deque>

#include "correlate/journey.h"

namespace dnstrace {

// How well the tracer could see while one exchange ran.
struct Visibility {
  bool lost_events = false;
  bool whole_path = true;  // no hook on the path is missing
  bool nft_rules = true;
  bool new_entries = true;
  // What a hook that the kernel skipped may have shown, after the last hop that was seen.
  bool may_hide_drop = false;
  bool may_hide_delivery = false;
  bool may_hide_transmission = false;
  bool may_hide_arrival = false;
  bool trace_ended = false;
  bool traced = true;  // false for a check that no hook saw
};

class Gaps {
 public:
  void set_coverage(Coverage coverage) { coverage_ = coverage; }
  void note_loss(Time until) { last_loss_ = until; }
  void note_skip(HookRole role, Time from, Time until);
  void note_end_of_trace() { trace_ended_ = true; }

  Visibility around(const Journey& journey) const;
  // The latest time at which a packet may have come in unseen.
  Time latest(Time now) const;

 private:
  bool was_skipped(HookRole role, Time from, Time until) const;

  Coverage coverage_;
  Time last_loss_ = Time::min();
  bool trace_ended_ = false;
  std::array<std::deque<std::pair<Time, Time>>, kHookRoles> skips_;  // oldest first
};

}  // namespace dnstrace
