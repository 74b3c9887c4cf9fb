#include "annotate/dns_servers.h"

namespace dnstrace {

void DnsServers::add(NetnsId netns, Time time) {
  constexpr size_t kMostPods = 256;
  // The node's namespace is every daemon's.
  if (pods_.contains(netns) || netns == node_.node_netns()) return;
  if (pods_.size() >= kMostPods) announce_(pods_.extract(pods_.begin()).key(), false);
  pods_[netns] = node_.pod_in(netns, time);
  announce_(netns, true);
}

bool DnsServers::opens_dependency(const SocketEvent& connect) {
  // CoreDNS calls its own health check every second.
  if (!connect.may_be_dns_servers || connect.tuple.dst.address.is_loopback()) return false;
  if (is_dns_server(connect.process.name.view())) return true;
  const auto known = pods_.find(connect.netns);
  if (known == pods_.end()) return false;
  if (known->second == node_.pod_in(connect.netns, connect.time)) return true;
  // A new pod soon gets a dead one's namespace number.
  pods_.erase(known);
  announce_(connect.netns, false);
  return false;
}

}  // namespace dnstrace
