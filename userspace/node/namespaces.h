// Finds network namespaces by inode. It remembers paths and holds no handle, so a dead pod's can go.
#pragma once

#include <map>

#include "kernel/netns.h"
#include "model/event.h"

namespace dnstrace {

class Namespaces {
 public:
  struct Entry {
    std::string path;
    std::string name;            // if `ip netns` or a container runtime gave it one
    std::vector<uint32_t> pids;  // the processes in it
  };

  // Looks again, unless the last look came after `since`.
  const std::map<NetnsId, Entry>& all(Time since);
  // As last seen, or null.
  const Entry* find(NetnsId id) const;
  std::optional<Netns> open(NetnsId id, Time since);

 private:
  std::map<NetnsId, Entry> entries_;
  Time scanned_at_ = Time::min();
};

}  // namespace dnstrace
