// A packet's way through one namespace.
#pragma once

#include <span>

#include "correlate/flight.h"

namespace dnstrace {

struct Passage {
  std::span<const Hop> hops;  // never empty

  NetnsId netns() const { return hops.front().netns; }
  const Hop& first() const { return hops.front(); }
  const Hop& last() const { return hops.back(); }
  bool has(Step step) const;
  bool has(Note note) const;
  // Where it was handed to a device or a neighbour, before any wrapping in a tunnel. Null if it never was.
  const Hop* exit() const;
  // Where it last came in on a device, which is after any unwrapping. Null if it was sent from here.
  const Hop* entrance() const;
  // The hop that shows its routing, unless NAT changed its destination after that.
  const Hop* routing() const;
  // The gateway that it was sent to; unspecified for a destination on the link; nothing if not seen.
  std::optional<Address> gateway() const;
};

// Calls `visit` with each passage, until it returns true.
template <typename Visit>
bool any_passage(const Fate& fate, Visit visit) {
  const std::span<const Hop> path = fate.path;
  for (size_t begin = 0, end = 1; end <= path.size(); end++) {
    if (end < path.size() && path[end].netns == path[begin].netns) continue;
    if (visit(Passage{path.subspan(begin, end - begin)})) return true;
    begin = end;
  }
  return false;
}

std::vector<Passage> passages_of(const Fate& fate);
// The gateway or tunnel peer that a request went to from its first node; unspecified if there was none.
Address next_hop_of(const Fate& request, NetnsId node);

}  // namespace dnstrace
