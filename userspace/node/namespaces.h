// Finds network namespaces by inode. It remembers paths and holds no handle, so a dead pod's can go.
#pragma once

#include <map>

#include "kernel/netns.h"
#include "kernel/root.h"
#include "model/event.h"

namespace dnstrace {

class Namespaces {
 public:
  struct Entry {
    std::string path;
    Duration made{};             // as in a Binding, while one holds it
    std::string name;            // if `ip netns` or a container runtime gave it one
    std::vector<uint32_t> pids;  // the processes in it
  };

  struct Binding {
    NetnsId netns = 0;
    Duration made{};  // by the wall clock; a later namespace may get the same path and number
  };

  // `host` must outlive it.
  explicit Namespaces(const Root& host) : host_(host) {}

  // For one that no process is in and no runtime keeps.
  void add(const std::string& path);
  // Looks again, unless the last look came after `since`.
  const std::map<NetnsId, Entry>& all(Time since);
  Time scanned_at() const { return scanned_at_; }
  // Whether those of the last look are all still where they were, which is far quicker to tell than to look
  // again.
  bool are_in_place() const;
  // As last seen, or null.
  const Entry* find(NetnsId id) const;
  // Or one with a name that has just gone.
  const Entry* find_or_recall(NetnsId id) const;
  std::optional<Netns> open(NetnsId id, Time since);
  // What is mounted on a file of the host's. `netns` is zero if that is no namespace.
  Binding bound_at(const std::string& path);

 private:
  const Root& host_;
  std::vector<std::string> added_;
  dev_t device_ = 0;                      // of every namespace's file
  std::map<std::string, Binding> bound_;  // as of the last look
  std::map<NetnsId, Entry> entries_;
  std::map<NetnsId, std::pair<Time, Entry>> named_;  // of earlier looks
  Time scanned_at_ = Time::min();
};

}  // namespace dnstrace
