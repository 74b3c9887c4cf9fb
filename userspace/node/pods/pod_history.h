// Which pod had which network namespace, and when. A verdict comes seconds after its packet, and by then the
// pod may be gone and its inode number and address another's.
#pragma once

#include <map>
#include <set>

#include "model/pod.h"

namespace dnstrace {

class PodHistory {
 public:
  // What one look at the node found: the pods, and every namespace, named or not.
  void update(Time now, std::vector<LocalPod> pods, const std::set<NetnsId>& namespaces,
              Duration wall_offset = {});

  // Null if there was none, or if there is no telling which.
  const LocalPod* in(NetnsId netns, Time time) const;
  const LocalPod* at(const Address& address, Time time) const;
  // As of the last look.
  std::vector<LocalPod> living() const;
  bool has_seen(NetnsId netns) const { return present_since_.contains(netns); }
  Time looked_at() const { return looked_at_; }

 private:
  struct Lifetime {
    LocalPod pod;
    Time from = Time::min();
    Time until = Time::max();

    bool covers(Time time) const { return from <= time && time <= until; }
  };

  std::multimap<NetnsId, Lifetime> lifetimes_;
  std::map<NetnsId, Time> present_since_;
  Time looked_at_ = Time::min();
};

}  // namespace dnstrace
