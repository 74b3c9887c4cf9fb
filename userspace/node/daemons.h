// Notices the kubelet and the container runtime start and stop.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "model/event.h"

namespace dnstrace {

class DaemonWatch {
 public:
  // Only processes in that namespace count, or all if it is zero.
  explicit DaemonWatch(NetnsId netns) : netns_(netns) {}

  // The first call reports those that started in the last five minutes.
  // Listing the processes is dear, so unless a daemon is missing, that is done once in each
  // `between_listings`.
  void poll(Time now, Duration between_listings, std::vector<NodeChange>& changes);

 private:
  struct Sighting {
    std::string daemon;  // empty for any other process
    bool is_settled = false;
  };

  void look_at(uint32_t pid, Sighting& sighting, std::vector<NodeChange>& changes);

  bool misses_a_daemon() const;

  NetnsId netns_;
  std::map<uint32_t, Sighting> processes_;
  std::set<std::string> stopped_;
  std::optional<Time> polled_at_;
  Time listed_at_{};
};

}  // namespace dnstrace
