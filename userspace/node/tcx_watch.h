// Notices programs that are attached through tcx, which the kernel does not announce.
#pragma once

#include <map>

#include "kernel/netns.h"
#include "model/network.h"

namespace dnstrace {

class TcxWatch {
 public:
  struct Change {
    uint32_t ifindex = 0;
    bool ingress = false;
    bool attached = false;
    Program program;
    Time earliest = Time::max();
  };

  // The first call only learns what is there.
  std::vector<Change> poll(const Netns& netns, const std::vector<Link>& links, Time now);

 private:
  bool sees_new_objects();

  // By device, side and id.
  std::optional<std::map<std::tuple<uint32_t, bool, uint32_t>, std::string>> attached_;
  uint32_t last_program_ = 0;
  uint32_t last_link_ = 0;
  Time polled_at_ = Time::min();
  Time looked_at_ = Time::min();
};

}  // namespace dnstrace
