// A node's devices, and which of them lead to its pods and which to the outside.
#pragma once

#include <set>

#include "model/node_state.h"
#include "node/namespaces.h"

namespace dnstrace {

struct Topology {
  std::vector<Link> links;
  std::set<uint32_t> uplinks;         // remembered after their default route has gone
  std::set<uint32_t> exits;           // veths whose far end is not a pod
  std::map<NetnsId, uint32_t> pods;   // and the node's end of each one's veth
  std::map<NetnsId, Time> unplugged;  // pods that have lost their veth, and when that was seen
  std::map<uint32_t, Time> appeared;  // the links that came after the first look
  Time read_at = Time::min();

  Status refresh(const Netns& node, Namespaces& namespaces);
  bool had_pod(NetnsId netns, Time time) const;
  // The veths, tunnels and uplinks.
  std::vector<Link> traced_links() const;
};

// Whether a packet that is sent on such a device always shows up again, or ends, in this kernel.
bool stays_in_kernel(const Link& link);

}  // namespace dnstrace
