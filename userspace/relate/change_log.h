// The node's latest changes, and which of them may bear on a failure.
#pragma once

#include <deque>

#include "model/exchange.h"

namespace dnstrace {

class ChangeLog {
 public:
  void add(const NodeChange& change);
  void forget_before(Time time);
  // The last few, the oldest first.
  std::vector<NodeChange> between(Time from, Time until, const Exchange& failure) const;
  // The same for those that came between the last of such failures and the first answer.
  std::vector<NodeChange> that_mended(const Exchange& failure, Time last_failure, Time answered) const;

 private:
  std::deque<NodeChange> changes_;
};

}  // namespace dnstrace
