#include "node/changes.h"

#include <fmt/core.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

#include "base/lists.h"
#include "base/log.h"
#include "dataplane/data_plane.h"
#include "model/names.h"
#include "node/rtnetlink.h"
#include "node/rules/legacy_tables.h"

namespace dnstrace {
namespace {

constexpr Duration kLegacyInterval = 100ms;
constexpr Duration kQuietInterval = 1s;
constexpr Duration kStandbyInterval = 5s;
constexpr uint32_t kGroups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE |
                             RTMGRP_IPV6_ROUTE | RTMGRP_IPV4_RULE | RTMGRP_TC | 1U << (RTNLGRP_IPV6_RULE - 1);

// A process tells its own age, so one that is found late still has the right time.
Duration time_between_listings(ChangeWatch::Pace pace) {
  using enum ChangeWatch::Pace;
  return pace == busy ? 1s : pace == quiet ? 5s : 30s;
}

}  // namespace

Result<ChangeWatch> ChangeWatch::start(const Netns& node, bool narrow) {
  auto notifications = Netlink::open(node, NETLINK_ROUTE, kGroups);
  if (!notifications) return notifications.error();
  ChangeWatch watch(node, std::move(*notifications), narrow);
  if (const Status status = watch.read_present_state(); !status) return status.error();
  watch.polled_at_ = monotonic_now();
  watch.poll_nftables(watch.polled_at_);
  watch.poll_legacy_tables(watch.polled_at_);
  watch.tcx_.poll(node, watch.links_, watch.polled_at_);
  // A ruleset that is loaded later is news.
  if (!watch.generation_) watch.generation_ = 1;
  return watch;
}

Status ChangeWatch::read_present_state() {
  auto links = read_links(*node_);
  if (!links) return links.error();
  links_ = std::move(*links);
  const auto routes = read_routes(*node_);
  if (!routes) return routes.error();
  for (const Route& route : *routes) {
    if (route.prefix.length != 0 || route.table != kMainTable) continue;
    for (const Route::NextHop& hop : route.next_hops) add_once(uplinks_, hop.device);
  }
  return {};
}

NodeChange& ChangeWatch::add(std::string_view object, std::string_view action, std::string detail,
                             bool routine) {
  return found_.emplace_back(NodeChange{.earliest = polled_at_,
                                        .object = object,
                                        .action = action,
                                        .detail = std::move(detail),
                                        .routine = routine});
}

// A link that is not known has just gone, as pods' do.
bool ChangeWatch::leads_to_pod(const Link* link) const {
  return link == nullptr || (link->is_pair() && !holds(uplinks_, link->ifindex));
}

void ChangeWatch::on_link(const NetlinkMessage& message) {
  std::optional<Link> link = parse_link(message);
  if (!link) return;
  const auto note = [&](std::string_view action, const std::string& more) {
    add("link", action, link->name + more, leads_to_pod(&*link)).device = link->name;
  };
  const auto old = std::find_if(links_.begin(), links_.end(),
                                [&](const Link& each) { return each.ifindex == link->ifindex; });
  if (message.type == RTM_DELLINK) {
    note("removed", "");
    if (old != links_.end()) links_.erase(old);
    return;
  }
  if (old == links_.end()) {
    note("added", link->kind.empty() ? "" : " (" + link->kind + ")");
    if (leads_to_pod(&*link)) pod_link_added_at_ = polled_at_;
    links_.push_back(std::move(*link));
    return;
  }
  if (link->carrier != old->carrier || (old->up && !link->up))
    note(link->carrier ? "up" : "down", link->up && !link->carrier ? " (no carrier)" : "");
  if (link->name != old->name) note("changed", ", renamed from " + old->name);
  if (link->master != old->master)
    note("changed", link->master != 0 ? ", now a port of another device" : ", no longer a port");
  if (link->mtu != old->mtu) note("changed", fmt::format(", MTU {} to {}", old->mtu, link->mtu));
  if (link->mac != old->mac && link->kind != "bridge") note("changed", ", MAC now " + name_of(link->mac));
  if (link->xdp.value_or(Program()).id != old->xdp.value_or(Program()).id) {
    note("changed", link->xdp ? ", XDP program now " + link->xdp->name : ", XDP program removed");
  }
  link->addresses = std::move(old->addresses);
  *old = std::move(*link);
}

void ChangeWatch::on_address(const NetlinkMessage& message) {
  const auto address = parse_address(message);
  if (!address || address->prefix.address.is_link_local()) return;
  const auto link = std::find_if(links_.begin(), links_.end(),
                                 [&](const Link& each) { return each.ifindex == address->ifindex; });
  const bool added = message.type == RTM_NEWADDR;
  // A lease's renewal is announced like a new address.
  if (link == links_.end() || (added && holds(link->addresses, address->prefix))) return;
  added ? link->addresses.push_back(address->prefix)
        : static_cast<void>(std::erase(link->addresses, address->prefix));
  // A proxy that uses IPVS puts every Service's address on a dummy device.
  NodeChange& change =
      add("address", added ? "added" : "removed", address->prefix.to_string() + " on " + link->name,
          leads_to_pod(&*link) || holds_service_addresses(*link));
  change.device = link->name;
  change.prefix = address->prefix;
}

void ChangeWatch::on_route(const NetlinkMessage& message) {
  const auto route = parse_route(message);
  // The kernel's own routes come and go with addresses, which are reported.
  if (!route || route->protocol == RTPROT_KERNEL || route->table == kLocalTable) return;
  const bool to_pod = route->type == Route::Type::unicast && route->prefix.is_host() &&
                      route->next_hops.size() == 1 &&
                      leads_to_pod(find_link(links_, route->next_hops[0].device));
  std::string detail = describe(*route, links_);
  if (route->table != kMainTable) detail += " table " + table_name(route->table);
  add("route", message.type == RTM_NEWROUTE ? "added" : "removed",
      detail + " proto " + route_protocol_name(route->protocol), to_pod)
      .prefix = route->prefix;
}

void ChangeWatch::on_tc_filter(const NetlinkMessage& message) {
  const auto header = message.header<tcmsg>();
  const auto filter = parse_tc_filter(message);
  // Only those that are added count, since a removed filter's program can no longer be named.
  if (filter && filter->id != 0 && !filter->name.starts_with("dnstrace_"))
    add_tc_change(
        {static_cast<uint32_t>(header.tcm_ifindex),
         TC_H_MIN(header.tcm_parent) == TC_H_MIN_INGRESS || header.tcm_parent == TC_H_MAJ(TC_H_INGRESS), true,
         *filter});
}

void ChangeWatch::add_tc_change(const TcxWatch::Change& change) {
  const Link* link = find_link(links_, change.ifindex);
  if (link == nullptr) return;
  // A plugin gives each new pod its programs.
  const bool is_new_pod = leads_to_pod(link) && pod_link_added_at_ > polled_at_ - 10s;
  NodeChange& added =
      add("link", "changed",
          fmt::format("{}, tc {} program {} (id {}) {}", link->name, change.ingress ? "ingress" : "egress",
                      change.program.name, change.program.id, change.attached ? "attached" : "detached"),
          is_new_pod);
  added.device = link->name;
  added.earliest = std::min(added.earliest, change.earliest);
}

// Subscribing to nf_tables would make each of kube-proxy's commits build a message for every rule.
void ChangeWatch::poll_nftables(Time now) {
  const Time earliest = std::exchange(nftables_polled_at_, now);
  if (!nftables_) {
    if (auto opened = Nftables::open(*node_)) nftables_ = std::move(*opened);
  }
  if (const auto generation = nftables_ ? nftables_->generation() : Error()) {
    if (generation_ && *generation_ != *generation)
      add("ruleset", "changed", fmt::format("nftables or iptables-nft, generation {}", *generation), true)
          .earliest = earliest;
    generation_ = *generation;
  }
}

void ChangeWatch::poll_legacy_tables(Time now) {
  if (now - legacy_polled_at_ < kLegacyInterval) return;
  std::map<Table, uint32_t> sizes = legacy_table_sizes(*node_);
  for (const auto& [table, size] : sizes) {
    if (!legacy_sizes_ || (*legacy_sizes_)[table] == size) continue;
    add("ruleset", "changed", fmt::format("{}tables-legacy table {}", family_name(table.family), table.name),
        true)
        .earliest = legacy_polled_at_;
  }
  legacy_sizes_ = std::move(sizes);
  legacy_polled_at_ = now;
}

std::vector<NodeChange> ChangeWatch::poll(Time now, Pace pace) {
  const bool complete = notifications_.read_notifications([&](const NetlinkMessage& message) {
    const auto is = [&](uint16_t added, uint16_t removed) {
      return message.type == added || message.type == removed;
    };
    if (is(RTM_NEWLINK, RTM_DELLINK)) on_link(message);
    if (is(RTM_NEWADDR, RTM_DELADDR)) on_address(message);
    if (is(RTM_NEWROUTE, RTM_DELROUTE)) on_route(message);
    if (message.type == RTM_NEWTFILTER) on_tc_filter(message);
    if (const auto rule = is(RTM_NEWRULE, RTM_DELRULE) ? parse_policy_rule(message) : std::nullopt) {
      // Cloud plugins give each pod a rule.
      const std::optional<Prefix> selector = rule->src ? rule->src : rule->dst;
      add("ip-rule", message.type == RTM_NEWRULE ? "added" : "removed", describe(*rule),
          selector && selector->is_host())
          .prefix = selector;
    }
  });
  if (!complete) {
    add("link", "changed", "more changes to links, addresses and routes came at once than could be read",
        false);
    if (const Status status = read_present_state(); !status) log::debug(status.error().message);
  }
  if (pace != Pace::standby || is_new_period(polled_at_, now, kQuietInterval)) poll_nftables(now);
  const bool searches =
      pace == Pace::busy ||
      is_new_period(searched_at_, now, pace == Pace::quiet ? kQuietInterval : kStandbyInterval);
  if (searches) {
    poll_legacy_tables(now);
    for (const TcxWatch::Change& change : tcx_.poll(*node_, links_, now)) add_tc_change(change);
    searched_at_ = now;
  }
  const Time finished = monotonic_now();
  for (NodeChange& change : found_) change.time = finished;
  if (searches) daemons_.poll(now, time_between_listings(pace), found_);
  for (NodeChange& change : found_) change.netns = node_->inode();
  polled_at_ = now;
  return std::exchange(found_, {});
}

}  // namespace dnstrace
