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
  bool may_skip_deliveries = false;  // at any time, with no sign of it
  bool trace_ended = false;
  bool on_standby = false;  // only its sockets and any drop were in view
  bool traced = true;       // false for a check that no hook saw

  bool operator==(const Visibility&) const = default;
};

class Gaps {
 public:
  void set_coverage(Coverage coverage) { coverage_ = coverage; }
  void note_loss(Time until) { last_loss_ = until; }
  void note_skip(HookRole role, Time from, Time until);
  void note_end_of_trace() { trace_ended_ = true; }

  void note_path_hooked(bool hooked, Time since);

  // Whether the hooks on the packets' path were missing at any time between the two.
  bool was_on_standby(Time from, Time until) const {
    return !standby_.empty() && from <= standby_.back().second && overlaps(standby_, from, until);
  }
  Visibility around(const Journey& journey) const;
  // The latest time at which a packet may have come in unseen.
  Time latest(Time now) const;

 private:
  using Spans = std::deque<std::pair<Time, Time>>;  // oldest first

  static void add_span(Spans& spans, Time from, Time until);
  static bool overlaps(const Spans& spans, Time from, Time until);
  bool was_skipped(HookRole role, Time from, Time until) const {
    return overlaps(skips_.at(static_cast<size_t>(role)), from, until);
  }

  Coverage coverage_;
  Time last_loss_ = Time::min();
  bool trace_ended_ = false;
  std::array<Spans, kHookRoles> skips_;
  Spans standby_;
};

}  // namespace dnstrace
