#include "node/live_node.h"

#include <fmt/core.h>
#include <linux/rtnetlink.h>

#include <algorithm>

#include "base/log.h"
#include "node/legacy_tables.h"
#include "node/nftables.h"
#include "node/resolv_conf.h"
#include "node/rtnetlink.h"
#include "node/sockets.h"

namespace dnstrace {
namespace {

// For what is asked on every exchange and seldom changes.
constexpr Duration kSlowRefresh = 5s;
constexpr Duration kKeepUnused = 60s;

template <typename T>
bool holds(const std::vector<T>& items, const T& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

}  // namespace

Result<std::unique_ptr<LiveNode>> LiveNode::open(const std::string& path) {
  const auto own = Netns::current();
  if (!own) return own.error();
  auto node = path.empty() ? Netns::current() : Netns::open(path);
  if (!node) return node.error();
  auto changes = Netlink::open(*node, NETLINK_ROUTE, RTMGRP_LINK | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE);
  if (!changes) return changes.error();
  return std::unique_ptr<LiveNode>(
      new LiveNode(std::move(*node), std::move(*changes), own->inode(), !path.empty()));
}

const Topology& LiveNode::topology(Time since) {
  if (changes_read_at_ >= since) return topology_;
  changes_read_at_ = monotonic_now();
  const bool complete = changes_.read_notifications([&](const NetlinkMessage& message) {
    topology_stale_ |= message.type == RTM_NEWLINK || message.type == RTM_DELLINK ||
                       (message.type == RTM_NEWROUTE && message.header<rtmsg>().rtm_dst_len == 0);
  });
  if (topology_stale_ || !complete) {
    const Status status = topology_.refresh(node_, namespaces_);
    topology_stale_ = !status;
    if (!status) log::debug(status.error().message);
  }
  return topology_;
}

size_t LiveNode::pod_count() {
  const std::set<NetnsId>& pods = topology(monotonic_now()).pods;
  return std::count_if(pods.begin(), pods.end(),
                       [&](NetnsId pod) { return namespaces_.find(pod) != nullptr; });
}

void LiveNode::forget_old(Time now) {
  now_ = now;
  std::erase_if(known_, [&](const auto& entry) { return now - entry.second.used_at > kKeepUnused; });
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
const std::optional<T>& LiveNode::refresh(Cached<T>& cached, NetnsId netns, Time since, Read read) {
  if (cached.read_at >= since) return cached.value;
  cached = {std::nullopt, monotonic_now()};
  if (const auto handle = open_netns(netns, since)) {
    Result<T> result = read(*handle);
    if (result) cached.value = std::move(*result);
    if (!result) log::debug(result.error().message);
  }
  return cached.value;
}

bool LiveNode::in_view(NetnsId netns, Time since) {
  return !narrow_ || netns == node_.inode() || topology(since).pods.contains(netns);
}

bool LiveNode::leads_outside(NetnsId netns, uint32_t ifindex, Time since) {
  const auto find_in = [&](const std::vector<Link>& links) -> const Link* {
    const auto link =
        std::find_if(links.begin(), links.end(), [&](const Link& each) { return each.ifindex == ifindex; });
    return link == links.end() ? nullptr : &*link;
  };
  if (netns == node_.inode()) {
    const Topology& node = topology(since);
    const Link* link = find_in(node.links);
    return (narrow_ && node.exits.contains(ifindex)) || (link != nullptr && !stays_in_kernel(*link));
  }
  for (const Time fresh_since : {since - kSlowRefresh, since}) {
    const auto& links = refresh(known(netns).links, netns, fresh_since, read_links);
    if (const Link* link = links ? find_in(*links) : nullptr) return !stays_in_kernel(*link);
  }
  return false;
}

NamespaceName LiveNode::name_of(NetnsId netns) {
  if (namespaces_.find(netns) == nullptr) namespaces_.all(monotonic_now() - 1s);
  const Namespaces::Entry* entry = namespaces_.find(netns);
  NamespaceName name{fmt::format("netns {}", netns), entry != nullptr ? entry->path : "", netns == own_};
  if (entry != nullptr && !entry->name.empty()) name.label = "netns " + entry->name;
  if (netns == node_.inode()) name.label = "node";
  return name;
}

bool LiveNode::is_own_address(NetnsId netns, const Address& address, Time since) {
  const auto& addresses = refresh(known(netns).addresses, netns, since - kSlowRefresh, read_addresses);
  return addresses && holds(*addresses, address);
}

bool LiveNode::is_pod_address(NetnsId node, const Address& address, Time since) {
  if (address.is_loopback()) return false;
  Topology& other = known(node).topology;
  if (node != node_.inode() && other.read_at < since - 1s) {
    const auto handle = open_netns(node, since);
    if (!handle || !other.refresh(*handle, namespaces_)) return false;
  }
  const Topology& layout = node == node_.inode() ? topology(since) : other;
  // A pod gets its address just after its veth, so each is read afresh for a while after a change.
  const Time fresh_since = std::max(since - kSlowRefresh * 6, std::min(since, layout.read_at + kSlowRefresh));
  const auto owned_by_a_pod = [&](Time read_after) {
    return std::any_of(layout.pods.begin(), layout.pods.end(), [&](NetnsId pod) {
      if (namespaces_.find(pod) == nullptr) return false;
      const auto& addresses = refresh(known(pod).addresses, pod, read_after, read_addresses);
      return addresses && holds(*addresses, address);
    });
  };
  return owned_by_a_pod(since - kSlowRefresh * 6) || owned_by_a_pod(fresh_since);
}

bool LiveNode::is_configured_resolver(NetnsId netns, uint32_t pid, const Address& address) {
  constexpr size_t kMostNeighbours = 4;
  const auto names_it = [&](uint32_t process) {
    return holds(read_nameservers(fmt::format("/proc/{}/root", process)), address);
  };
  if (names_it(pid) || holds(read_nameservers("/"), address)) return true;
  // The process may be gone, and the others of its pod share its resolv.conf.
  namespaces_.all(monotonic_now() - 1s);
  const Namespaces::Entry* entry = namespaces_.find(netns);
  if (entry == nullptr) return false;
  const auto count = static_cast<ptrdiff_t>(std::min(entry->pids.size(), kMostNeighbours));
  return std::any_of(entry->pids.begin(), entry->pids.begin() + count, names_it);
}

std::optional<std::vector<Route>> LiveNode::routes_to(NetnsId netns, const Address& address, Time since) {
  const auto& routes = refresh(known(netns).routes, netns, since, read_routes);
  return routes ? std::optional(best_routes(*routes, address)) : std::nullopt;
}

std::optional<std::vector<Listener>> LiveNode::listeners(NetnsId netns, Protocol protocol, Time since) {
  return refresh(known(netns).listeners[protocol], netns, since, [&](const Netns& handle) {
    namespaces_.all(since);
    const Namespaces::Entry* entry = namespaces_.find(netns);
    return read_listeners(handle, protocol, entry != nullptr ? entry->pids : std::vector<uint32_t>());
  });
}

bool LiveNode::has_nft_chain(NetnsId netns, const FilterVerdict& verdict) {
  const auto handle = open_netns(netns, monotonic_now() - 100ms);
  return handle && nft_chain_exists(*handle, verdict.family, verdict.table, verdict.chain);
}

std::optional<NftRule> LiveNode::nft_rule(NetnsId netns, const FilterVerdict& verdict) {
  const auto handle = open_netns(netns, monotonic_now() - 100ms);
  if (!handle) return std::nullopt;
  const auto generation = read_nft_generation(*handle);
  if (!generation) return std::nullopt;
  NftTable& table = known(netns).nft_tables[{verdict.family, verdict.table}];
  if (!table.rules || table.generation != *generation) {
    auto rules = read_dropping_nft_rules(*handle, verdict.family, verdict.table);
    if (!rules) return std::nullopt;
    table = {*generation, std::move(*rules)};
  }
  const auto rule = table.rules->find(verdict.rule_handle);
  return rule == table.rules->end() ? std::nullopt : std::optional(rule->second);
}

std::optional<std::vector<LegacyDrop>> LiveNode::legacy_drops(NetnsId netns, const FilterVerdict& verdict,
                                                              Time since) {
  return refresh(known(netns).legacy_drops[{verdict.family, verdict.hook, verdict.table}], netns, since,
                 [&](const Netns& handle) { return read_legacy_drops(handle, verdict); });
}

}  // namespace dnstrace
