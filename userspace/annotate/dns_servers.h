// Knows which pods serve DNS, so that the connections which they open can be followed.
#pragma once

#include <functional>
#include <map>

#include "model/node_state.h"

namespace dnstrace {

class DnsServers {
 public:
  // Tells the kernel side that a namespace is now a DNS pod's, or is no longer.
  using Announce = std::function<void(NetnsId, bool serves)>;

  DnsServers(NodeState& node, Announce announce) : node_(node), announce_(std::move(announce)) {}

  // For a namespace that took a query from another.
  void add(NetnsId netns, Time time);
  // Whether a DNS server makes that call, to something outside its pod.
  bool opens_dependency(const SocketEvent& connect);

 private:
  NodeState& node_;
  Announce announce_;
  std::map<NetnsId, std::string> pods_;
};

}  // namespace dnstrace
