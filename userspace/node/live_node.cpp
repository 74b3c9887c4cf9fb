#include "node/live_node.h"

#include <fmt/core.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <utility>

#include "base/lists.h"
#include "base/log.h"
#include "base/text.h"
#include "dataplane/data_plane.h"
#include "kernel/bpf_maps.h"
#include "kernel/bpf_programs.h"
#include "kernel/host.h"
#include "node/encryption.h"
#include "node/link_layer.h"
#include "node/pods/kubelet_config.h"
#include "node/rtnetlink.h"
#include "node/sockets.h"

namespace dnstrace {
namespace {

// For what is asked on every exchange and seldom changes.
constexpr Duration kSlowRefresh = 5s;
constexpr Duration kAddressRefresh = 30s;
constexpr Duration kKeepUnused = 60s;
// A large chain takes seconds to read.
constexpr Duration kKeepRules = 10min;

// How stale a failed search for a namespace may be.
constexpr Duration kSearchAgain = 100ms;

template <typename T>
Snapshot<T> snapshot_of(Result<std::vector<T>> list) {
  return list ? std::make_shared<const std::vector<T>>(std::move(*list)) : nullptr;
}

}  // namespace

Result<std::unique_ptr<LiveNode>> LiveNode::open(const std::string& path, const std::string& host_root) {
  auto host = Root::of_host(host_root);
  if (!host) return host.error();
  const auto own = Netns::current();
  if (!own) return own.error();
  auto node = path.empty() ? Netns::current() : Netns::open(path);
  if (!node) return node.error();
  auto changes = Netlink::open(*node, NETLINK_ROUTE, RTMGRP_LINK | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE);
  if (!changes) return changes.error();
  return std::unique_ptr<LiveNode>(
      new LiveNode(std::move(*node), std::move(*host), std::move(*changes), own->inode(), !path.empty()));
}

const Topology& LiveNode::topology(Time since) {
  if (changes_read_at_ >= since) return topology_;
  changes_read_at_ = monotonic_now();
  const bool complete = changes_.read_notifications([&](const NetlinkMessage& message) {
    topology_stale_ |= message.type == RTM_NEWLINK || message.type == RTM_DELLINK ||
                       (message.type == RTM_NEWROUTE && message.header<rtmsg>().rtm_dst_len == 0);
    if (message.type == RTM_NEWROUTE) route_added_at_ = changes_read_at_;
  });
  if (topology_stale_ || !complete) {
    const Status status = topology_.refresh(node_, namespaces_);
    topology_stale_ = !status;
    if (!status) log::debug(status.error().message);
  }
  return topology_;
}

size_t LiveNode::pod_count() {
  const auto& pods = topology(monotonic_now()).pods;
  return std::count_if(pods.begin(), pods.end(),
                       [&](const auto& pod) { return namespaces_.find(pod.first) != nullptr; });
}

void LiveNode::forget_old(Time now) {
  now_ = now;
  std::erase_if(known_, [&](const auto& entry) { return now - entry.second.used_at > kKeepUnused; });
  const auto is_old = [&](const auto& entry) { return entry.second.read_at < now - kKeepUnused; };
  std::erase_if(programs_, is_old);
  std::erase_if(maps_, is_old);
  std::erase_if(map_keys_, is_old);
  // The node itself is always asked about, and these are kept for each of its pods' devices and chains.
  Known& node = known(node_.inode());
  std::erase_if(node.tc_programs, is_old);
  std::erase_if(node.sysctls, is_old);
  std::erase_if(node.peers, is_old);
  std::erase_if(node.wireguard_peers, is_old);
  std::erase_if(node.wireguard_ports, is_old);
  node.ruleset.forget_before(now - kKeepRules);
}

LiveNode::Known& LiveNode::known(NetnsId netns) {
  Known& entry = known_[netns];
  entry.used_at = now_;
  return entry;
}

std::optional<Netns> LiveNode::open_netns(NetnsId netns, Time since) {
  if (netns != node_.inode()) return namespaces_.open(netns, since);
  auto copy = Netns::open(fmt::format("/proc/self/fd/{}", node_.fd()));
  return copy ? std::optional(std::move(*copy)) : std::nullopt;
}

template <typename T, typename Read>
std::shared_ptr<const T> LiveNode::refresh(Cached<T>& cached, NetnsId netns, Time since, Read read) {
  if (cached.read_at >= since) return cached.value;
  cached = {nullptr, monotonic_now()};
  if (const auto handle = open_netns(netns, since)) {
    Result<T> result = read(*handle);
    if (result) cached.value = std::make_shared<T>(std::move(*result));
    if (!result) log::debug(result.error().message);
  }
  return cached.value;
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

bool LiveNode::leads_outside(NetnsId netns, uint32_t ifindex, Time since) {
  if (netns == node_.inode()) {
    const Topology& node = topology(since);
    const Link* link = find_link(node.links, ifindex);
    return (narrow_ && node.exits.contains(ifindex)) || (link != nullptr && !stays_in_kernel(*link));
  }
  for (const Time fresh_since : {since - kSlowRefresh, since}) {
    const auto all = links(netns, fresh_since);
    if (const Link* link = find_link(items(all), ifindex)) return !stays_in_kernel(*link);
  }
  return false;
}

NamespaceName LiveNode::name_of(NetnsId netns) {
  if (namespaces_.find(netns) == nullptr) namespaces_.all(monotonic_now() - 1s);
  const Namespaces::Entry* entry = namespaces_.find_or_recall(netns);
  NamespaceName name{fmt::format("netns {}", netns), entry != nullptr ? entry->path : "", netns == own_};
  if (entry != nullptr && !entry->name.empty()) name.label = "netns " + entry->name;
  if (netns == node_.inode()) name.label = "node";
  // Commands are for the host.
  if (name.path.starts_with(host_.prefix() + "/")) name.path.erase(0, host_.prefix().size());
  return name;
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

std::optional<FarEnd> LiveNode::far_end(NetnsId netns, const Link& veth, Time since) {
  if (!veth.is_pair()) return std::nullopt;
  const auto find_peer = [&](const Netns& handle) -> Result<NetnsId> {
    auto netlink = Netlink::open(handle, NETLINK_ROUTE);
    if (!netlink) return netlink.error();
    if (read_nsid(*netlink, node_) == veth.peer_nsid) return node_.inode();
    for (const auto& [id, entry] : namespaces_.all(since)) {
      if (const auto other = Netns::open(entry.path); other && read_nsid(*netlink, *other) == veth.peer_nsid)
        return other->inode();
    }
    return Error{"the far end of " + veth.name + " is in no known namespace"};
  };
  const auto peer = veth.peer_nsid
                        ? refresh(known(netns).peers[*veth.peer_nsid], netns, since - kSlowRefresh, find_peer)
                        : std::make_shared<const NetnsId>(netns);
  if (!peer || !in_view(*peer, since)) return std::nullopt;
  const auto there = links(*peer, since);
  const Link* link = find_link(items(there), veth.peer_ifindex);
  if (link == nullptr || link->peer_ifindex != veth.ifindex) return std::nullopt;
  return FarEnd{*peer, *link};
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

Snapshot<Link> LiveNode::links(NetnsId netns, Time since) {
  return refresh(known(netns).links, netns, since, [&](const Netns& handle) {
    auto found = read_links(handle);
    if (!found || netns != node_.inode()) return found;
    const auto& appeared = topology(since).appeared;
    for (Link& link : *found) {
      if (const auto seen = appeared.find(link.ifindex); !link.age && seen != appeared.end())
        link.age = monotonic_now() - seen->second;
    }
    return found;
  });
}

Snapshot<Route> LiveNode::routes(NetnsId netns, Time since) {
  return refresh(known(netns).routes, netns, since, read_routes);
}

Snapshot<PolicyRule> LiveNode::policy_rules(NetnsId netns, Time since) {
  return refresh(known(netns).policy_rules, netns, since, read_policy_rules);
}

std::vector<uint32_t> LiveNode::processes_in(NetnsId netns, Time since) {
  namespaces_.all(since);
  const Namespaces::Entry* entry = namespaces_.find(netns);
  return entry != nullptr ? entry->pids : std::vector<uint32_t>();
}

Snapshot<Listener> LiveNode::listeners(NetnsId netns, Protocol protocol, Time since) {
  return refresh(known(netns).listeners[protocol], netns, since, [&](const Netns& handle) {
    return read_listeners(handle, protocol, processes_in(netns, since));
  });
}

Snapshot<NetfilterQueue> LiveNode::netfilter_queues(NetnsId netns, Time since) {
  return refresh(known(netns).netfilter_queues, netns, since, [&](const Netns& handle) {
    return read_netfilter_queues(handle, processes_in(netns, since));
  });
}

Snapshot<WireGuardPeer> LiveNode::wireguard_peers(NetnsId netns, uint32_t ifindex, Time since) {
  return refresh(known(netns).wireguard_peers[ifindex], netns, since,
                 [&](const Netns& handle) { return read_wireguard_peers(handle, ifindex); });
}

// The kernel announces no change of it, and sends every peer with it. It is mostly set just after the device
// comes.
uint16_t LiveNode::wireguard_port(uint32_t ifindex, Time now) {
  const auto appeared = topology_.appeared.find(ifindex);
  const bool is_new = appeared != topology_.appeared.end() && now - appeared->second < kAddressRefresh;
  const auto port = refresh(known(node_.inode()).wireguard_ports[ifindex], node_.inode(),
                            is_new ? now : now - kAddressRefresh,
                            [&](const Netns& handle) { return read_wireguard_port(handle, ifindex); });
  return port ? *port : 0;
}

Snapshot<ProgramEffects> LiveNode::programs_reached_from(uint32_t id, Time since) {
  CachedList<ProgramEffects>& cached = programs_[id];
  if (cached.read_at >= since) return cached.value;
  // A loaded program never changes, though those that it calls may be replaced.
  const auto before = std::exchange(cached, {nullptr, monotonic_now()}).value;
  const auto reached = bpf_programs_reached_from(id);
  if (!reached) return nullptr;
  auto all = std::make_shared<std::vector<ProgramEffects>>();
  for (const uint32_t each : *reached) {
    const ProgramEffects* old =
        first_of(items(before), [&](const ProgramEffects& effects) { return effects.program.id == each; });
    all->push_back(
        old != nullptr ? *old : ProgramEffects{{bpf_program_name(each), each}, bpf_program_results(each)});
  }
  return cached.value = all;
}

Snapshot<BpfMap> LiveNode::maps_of(uint32_t program, Time since) {
  CachedList<BpfMap>& cached = maps_[program];
  if (cached.read_at >= since) return cached.value;
  cached.read_at = monotonic_now();
  auto maps = std::make_shared<std::vector<BpfMap>>();
  for (const bpf_map_info& info : bpf_maps_reached_from(program)) {
    maps->push_back(
        {info.id, std::string(bounded_string(info.name, sizeof(info.name))), info.key_size, info.value_size});
  }
  return cached.value = maps;
}

Snapshot<uint8_t> LiveNode::map_value(const BpfMap& map, const MapBytes& key) {
  return snapshot_of(bpf_map_value(map.id, key));
}

Snapshot<MapBytes> LiveNode::map_keys(const BpfMap& map, Time since) {
  CachedList<MapBytes>& cached = map_keys_[map.id];
  if (cached.read_at < since) cached = {snapshot_of(bpf_map_keys(map.id)), monotonic_now()};
  return cached.value;
}

Snapshot<Neighbour> LiveNode::neighbours(NetnsId netns, Time since) {
  return refresh(known(netns).neighbours, netns, since, read_neighbours);
}

Snapshot<Neighbour> LiveNode::tunnel_peers(NetnsId netns, Time since) {
  return refresh(known(netns).tunnel_peers, netns, since, read_tunnel_peers);
}

Snapshot<PortVlans> LiveNode::port_vlans(NetnsId netns, Time since) {
  return refresh(known(netns).port_vlans, netns, since, read_port_vlans);
}

Snapshot<IpsecPolicy> LiveNode::ipsec_policies(NetnsId netns, Time since) {
  return refresh(known(netns).ipsec_policies, netns, since, read_ipsec_policies);
}

Snapshot<IpsecState> LiveNode::ipsec_states(NetnsId netns, Time since) {
  return refresh(known(netns).ipsec_states, netns, since, read_ipsec_states);
}

Snapshot<NeighbourTable> LiveNode::neighbour_tables(NetnsId netns, Time since) {
  return refresh(known(netns).neighbour_tables, netns, since, read_neighbour_tables);
}

Snapshot<IpvsService> LiveNode::ipvs_services(NetnsId netns, Time since) {
  return refresh(known(netns).ipvs_services, netns, since, read_ipvs_services);
}

Snapshot<IpvsFlow> LiveNode::ipvs_flows(NetnsId netns, Time since) {
  return refresh(known(netns).ipvs_flows, netns, since, read_ipvs_flows);
}

Snapshot<Program> LiveNode::tc_programs(NetnsId netns, uint32_t ifindex, bool ingress, Time since) {
  return refresh(known(netns).tc_programs[{ifindex, ingress}], netns, since,
                 [&](const Netns& handle) { return read_tc_programs(handle, ifindex, ingress); });
}

std::optional<int64_t> LiveNode::sysctl(NetnsId netns, const std::string& path, Time since) {
  const auto value = refresh(known(netns).sysctls[path], netns, since,
                             [&](const Netns& handle) { return read_sysctl(handle, path); });
  return value ? std::optional(*value) : std::nullopt;
}

std::optional<int64_t> LiveNode::counter(NetnsId netns, const std::string& name, Time since) {
  const auto counters = refresh(known(netns).counters, netns, since, read_counters);
  return counters && counters->contains(name) ? std::optional(counters->at(name)) : std::nullopt;
}

std::optional<Rule> LiveNode::find_rule(const RulePath& path) {
  const auto handle = open_netns(path.netns, monotonic_now() - kSearchAgain);
  return handle ? Ruleset::find_rule(*handle, path) : std::nullopt;
}

std::vector<Rule> LiveNode::rules_of(NetnsId netns, const Table& table, const std::string& chain,
                                     Time since) {
  const auto handle = open_netns(netns, since);
  return handle ? known(netns).ruleset.rules_of(*handle, table, chain, since) : std::vector<Rule>();
}

bool LiveNode::has_chain(NetnsId netns, const Table& table, const std::string& chain) {
  const auto handle = open_netns(netns, monotonic_now() - kSearchAgain);
  if (!handle) return false;
  if (table.engine == Engine::legacy) return !rules_of(netns, table, chain, now_).empty();
  auto nftables = Nftables::open(*handle);
  return nftables && nftables->has_chain(table, chain);
}

RuleWalk LiveNode::walk_rules(NetnsId netns, const RuleQuery& query, Time since) {
  const auto handle = open_netns(netns, since);
  return handle ? known(netns).ruleset.walk(*handle, query, since)
                : RuleWalk{.whole = false, .current = false};
}

}  // namespace dnstrace
