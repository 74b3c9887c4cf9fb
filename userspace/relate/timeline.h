// Sets the beginning and the end of a run of failures beside the node changes that came just before.
#pragma once

#include <map>

#include "relate/change_log.h"

namespace dnstrace {

class Timeline {
 public:
  explicit Timeline(Duration timeout) : timeout_(timeout) {}

  void add(const NodeChange& change) { changes_.add(change); }
  // Gives a failed exchange its `changes`.
  void add(Exchange& exchange);
  // Those that may bear on the failure, and came just before it.
  std::vector<NodeChange> changes_before(const Exchange& failure) const;
  // The runs that have ended after a change. A failure is reported late, so this takes a timeout to be sure
  // of.
  std::vector<Recovery> take_recoveries(Time now, bool last_call);

 private:
  struct Run {
    Exchange sample;
    uint64_t failures = 0;
    Time first_failure{};
    Time last_failure{};
    std::optional<Time> answered;  // first, since the last failure
  };
  // A probe's or a client's view of one server. The backend may change as it recovers.
  using Key = std::tuple<Kind, Protocol, NetnsId, Endpoint>;

  Duration timeout_;
  ChangeLog changes_;
  std::map<Key, Run> runs_;
};

}  // namespace dnstrace
