// The part of LiveNode that knows which pods there are, and their addresses and resolvers.
#include <fmt/core.h>
#include <linux/netlink.h>

#include <algorithm>
#include <utility>

#include "base/lists.h"
#include "base/text.h"
#include "dataplane/data_plane.h"
#include "kernel/host.h"
#include "node/live_node.h"
#include "node/pods/kubelet_config.h"
#include "node/rtnetlink.h"
#include "node/sockets.h"

namespace dnstrace {

size_t LiveNode::pod_count() {
  const auto& pods = topology(monotonic_now()).pods;
  return std::count_if(pods.begin(), pods.end(),
                       [&](const auto& pod) { return namespaces_.find(pod.first) != nullptr; });
}

// A macvlan or ipvlan pod has no device on the node, only one of its own that is stacked on the node's.
bool LiveNode::shares_uplink(NetnsId netns, Time since) {
  const auto look = [&](const Netns& handle) -> Result<bool> {
    const auto own = read_links(handle);
    auto netlink = Netlink::open(handle, NETLINK_ROUTE);
    if (!own || !netlink) return false;
    const std::optional<int32_t> node = read_nsid(*netlink, node_);
    return node && any_of(*own, [&](const Link& link) { return !link.is_pair() && link.peer_nsid == node; });
  };
  Cached<bool>& cached = known(netns).shares_uplink;
  const bool did = cached.value && *cached.value;
  // A pod that has just gone may still have events in the ring.
  const auto does = refresh(cached, netns, since - (did ? kSlowRefresh : kSearchAgain), look);
  if (!does && did) cached.value = std::make_shared<bool>(true);
  return does ? *does : did;
}

bool LiveNode::in_view(NetnsId netns, Time since) {
  return !narrow_ || netns == node_.inode() || topology(since).had_pod(netns, since) ||
         shares_uplink(netns, since);
}

// gVisor takes the addresses off the pod's device, so that the kernel drops what the sandbox reads there.
bool LiveNode::has_user_space_stack(NetnsId netns, uint32_t ifindex, bool ipv6, Time since) {
  if (netns == node_.inode() || netns == 0 || ifindex == 0) return false;
  Known& entry = known(netns);
  const auto holds_at = [&](Time time) {
    return holds(items(refresh(entry.tapped_devices, netns, time, read_tapped_devices)), ifindex) &&
           !any_of(items(links(netns, time)), [&](const Link& link) {
             return any_of(link.addresses, [&](const Prefix& own) {
               return own.address.is_ipv6() == ipv6 && own.address.reaches_others();
             });
           });
  };
  // Every packet of such a pod asks this, and only a drop of any other.
  return holds_at(since - 1s) || holds_at(since);
}

std::string LiveNode::pod_in(NetnsId netns, Time time) {
  pods_.follow_links(topology(time).read_at);
  return pods_.in(netns, time);
}

std::string LiveNode::pod_at(const Address& address, Time time) {
  pods_.follow_links(topology(time).read_at);
  return pods_.at(address, time);
}

const Topology& LiveNode::topology_of(NetnsId node, Time since) {
  if (node == node_.inode()) return topology(since);
  Topology& other = known(node).topology;
  // The node's pods have none of their own, and there may be hundreds to ask about.
  if (other.read_at < since - 1s && !topology(since).pods.contains(node)) {
    const auto handle = open_netns(node, since);
    if (!handle || !other.refresh(*handle, namespaces_)) other = {.read_at = monotonic_now()};
  }
  return other;
}

Snapshot<Address> LiveNode::addresses_of(const Pod& pod, Time since) {
  if (namespaces_.find(pod.netns) == nullptr) return nullptr;
  Known& entry = known(pod.netns);
  if (std::exchange(entry.host_link, pod.host_link) != pod.host_link) entry.addresses = {};
  return refresh(entry.addresses, pod.netns, since, read_addresses);
}

// Reading every pod's addresses for each question would cost too much. A pod gets its address just after its
// veth and before its route, so each is read afresh for a while after those come.
Time LiveNode::addresses_fresh_since(const Topology& layout, Time since) const {
  const Time unsettled_until = std::max(layout.read_at + kSlowRefresh, route_added_at_);
  return std::max(since - kAddressRefresh, std::min(since, unsettled_until));
}

bool LiveNode::pod_holds(const Pod& pod, const Address& address, Time read_after, Time since) {
  if (!holds(items(addresses_of(pod, read_after)), address)) return false;
  // It may have given the address up since. One that can no longer be read had it to the end.
  const auto lately = addresses_of(pod, since);
  return !lately || holds(*lately, address);
}

std::vector<Pod> LiveNode::pods_with(NetnsId node, const Address& address, Time since) {
  std::vector<Pod> pods;
  const Topology& layout = topology_of(node, since);
  for (const auto& [netns, link] : layout.pods) {
    // A pod that has lost its veth is no longer on the network.
    if (find_link(layout.links, link) != nullptr &&
        pod_holds({netns, link}, address, addresses_fresh_since(layout, since), since))
      pods.push_back({netns, link});
  }
  return pods;
}

std::optional<Pod> LiveNode::find_pod(NetnsId node, const Address& address, Time since) {
  if (address.is_loopback()) return std::nullopt;
  const Topology& layout = topology_of(node, since);
  for (const Time read_after : {since - kAddressRefresh, addresses_fresh_since(layout, since)}) {
    for (const auto& [netns, link] : layout.pods) {
      if (pod_holds({netns, link}, address, read_after, since)) return Pod{netns, link};
    }
  }
  for (const PodAddress& other : other_pods(*this, node, since)) {
    if (other.address == address) return other.pod;
  }
  return std::nullopt;
}

std::vector<Address> LiveNode::pod_addresses(NetnsId node, Time since) {
  std::vector<Address> all;
  for (const auto& [netns, link] : topology_of(node, since).pods) {
    const auto addresses = addresses_of({netns, link}, since - kAddressRefresh);
    for (const Address& address : items(addresses)) {
      if (address.reaches_others()) all.push_back(address);
    }
  }
  for (const PodAddress& other : other_pods(*this, node, since)) all.push_back(other.address);
  return all;
}

ResolverRole LiveNode::resolver_role(NetnsId netns, uint32_t pid, const Address& address) {
  ResolverRole role{.of_node = own_resolv_conf().names(address)};
  role.of_kubelet = holds(cluster_dns().addresses, address);
  const auto take = [&](const ResolvConf& conf) {
    role.of_client |= conf.names(address);
    role.of_cluster |= !conf.cluster_domain().empty() && !conf.servers.empty() &&
                       conf.servers.front().endpoint.address == address;
  };
  if (const auto root = Root::of_process(pid); root && in_first_pid_namespace())
    take(read_resolv_conf(*root));
  // The process may be gone, and the others of its pod share its resolv.conf.
  if (const auto conf = pods_.resolv_conf_of({.netns = netns})) take(*conf);
  return role;
}

const ClusterDns& LiveNode::cluster_dns() {
  const Time now = monotonic_now();
  if (cluster_dns_read_at_ > now - kKeepUnused) return cluster_dns_;
  cluster_dns_read_at_ = now;
  namespaces_.all(now - 1s);
  const Namespaces::Entry* own = namespaces_.find(node_.inode());
  cluster_dns_ = read_kubelet_config(host_, own != nullptr ? own->pids : std::vector<uint32_t>());
  if (!cluster_dns_.addresses.empty() && !cluster_dns_.domain.empty()) return cluster_dns_;

  // A pod may have a resolver of its own, so the most common one is taken.
  std::map<Address, size_t> votes;
  ClusterDns common;
  for (const LocalPod& pod : pods_.list()) {
    const auto conf = pods_.resolv_conf_of(pod);
    if (!conf || conf->servers.empty() || conf->cluster_domain().empty()) continue;
    const Address& address = conf->servers.front().endpoint.address;
    votes[address]++;
    if (common.addresses.empty() || votes[address] > votes[common.addresses.front()])
      common = {{address}, conf->cluster_domain(), "the resolv.conf of pod " + pod.name};
  }
  if (cluster_dns_.addresses.empty()) cluster_dns_ = common;
  if (cluster_dns_.domain.empty()) cluster_dns_.domain = common.domain;
  return cluster_dns_;
}

std::vector<std::string> LiveNode::blind_spots() {
  if (cluster_dns().addresses.empty()) return {};
  const Time now = monotonic_now();
  std::vector<NetnsId> joined;
  for (const auto& [netns, link] : topology(now).pods) joined.push_back(netns);
  std::erase_if(joined, [&](NetnsId netns) {
    return !pods_.in(netns, now).empty() || namespaces_.find(netns) == nullptr;
  });
  if (joined.empty()) return {};
  return {fmt::format("the pod's name for {}: no runtime's file or cgroup gives one",
                      counted(joined.size(), "network namespace", "network namespaces"))};
}

}  // namespace dnstrace
