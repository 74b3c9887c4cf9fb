#include "node/live_node.h"

#include <fmt/core.h>
#include <linux/rtnetlink.h>

#include <utility>

#include "base/lists.h"
#include "base/log.h"
#include "base/text.h"
#include "kernel/bpf_maps.h"
#include "kernel/bpf_programs.h"
#include "node/encryption.h"
#include "node/link_layer.h"
#include "node/rtnetlink.h"
#include "node/sockets.h"

namespace dnstrace {
namespace {

// A large chain takes seconds to read.
constexpr Duration kKeepRules = 10min;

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
