// The next hop's MAC address was not to be had, or was wrong.
#include <fmt/core.h>

#include "analysis/causes/catalogue.h"
#include "analysis/causes/neighbours.h"
#include "analysis/causes/route_choice.h"
#include "base/lists.h"
#include "model/names.h"

namespace dnstrace {

const Hop* unresolved_neighbour(const Case& facts) {
  const Fate* fate = facts.last_fate();
  if (facts.outcome != Outcome::dropped || fate == nullptr || fate->filter) return nullptr;
  const Hop* held = fate->find_last(Step::neighbour);
  const auto ends = [](const Hop& hop) { return hop.step == Step::reject || hop.step == Step::drop; };
  if (held == nullptr || !std::all_of(held + 1, &fate->last() + 1, ends)) return nullptr;
  // Once the neighbour answers, a queue or a tc program may still drop it before any hook.
  const Hop& last = fate->last();
  const bool by_neighbour_code = last.reason.starts_with("NEIGH_") || contains(last.function, "neigh") ||
                                 last.function.ends_with("_error_report") || contains(last.function, "purge");
  return &last == held || by_neighbour_code ? held : nullptr;
}

std::optional<FarEnd> arp_proxy(const Case& facts, const Hop& held) {
  const auto link = facts.link_at(held);
  auto far = link && !held.via.is_ipv6() ? facts.node.far_end(held.netns, *link, held.time) : std::nullopt;
  if (!far || far->link.master != 0 || far->link.xdp ||
      !facts.node.find_pod(far->netns, held.tuple.src.address, held.time))
    return std::nullopt;
  const auto links = facts.node.links(far->netns, held.time);
  return any_of(items(links), [&](const Link& each) { return each.owns(held.via); }) ? std::nullopt : far;
}

namespace causes {
namespace {

void explain_proxy_arp(const Case& facts, const Hop& held, const FarEnd& proxy, Finding& finding) {
  const std::string gateway = held.via.to_string();
  const std::string path = fmt::format("net/ipv4/conf/{}/proxy_arp", proxy.link.name);
  const auto route =
      look_up_route(facts, {proxy.netns, held.time, {held.tuple.src, {held.via}}, 0, proxy.link.name});
  if (facts.node.sysctl(proxy.netns, path, held.time) == 0 &&
      facts.node.sysctl(proxy.netns, "net/ipv4/conf/all/proxy_arp", held.time) == 0) {
    finding.explanation += fmt::format("; only proxy ARP can answer for that address, and {} is 0 {}",
                                       sysctl_name(path), facts.place(proxy.netns));
    finding.confirm = facts.command_in(proxy.netns, "sysctl " + shell_quote(sysctl_name(path)));
    finding.fix = fmt::format("set {}=1, and find what cleared it", sysctl_name(path));
    finding.evidence.push_back(sysctl_evidence(path, 0));
  } else if (facts.node.routes(proxy.netns, held.time) && (!route || route->type() != Route::Type::unicast)) {
    finding.explanation += fmt::format(
        "; proxy ARP answers only for an address that the node has a route to, and there is no route to {} "
        "{}",
        gateway, facts.place(proxy.netns));
    finding.confirm = show_routes_to(facts, proxy.netns, held.via);
    finding.fix = fmt::format("give the node a default route, or one that covers {}", gateway);
  }
}

std::optional<Finding> neighbour_failed(const Case& facts) {
  const Hop* held = unresolved_neighbour(facts);
  if (held == nullptr) return std::nullopt;
  const std::string next_hop = held->via.to_string();
  const std::string device(held->device.view());
  Finding finding{
      .confidence = facts.dropped() != nullptr ? Confidence::observed : Confidence::inferred,
      .explanation = fmt::format("{} for {} was never sent: {} did not answer {} {}", facts.packet_name(),
                                 held->tuple.dst.to_string(), next_hop,
                                 held->via.is_ipv6() ? "neighbour discovery" : "ARP", facts.place(*held)),
      .confirm = facts.command_in(held->netns, "ip neigh show " + next_hop),
      .fix = fmt::format("check that {} is up and on this link; if it is elsewhere, correct the route; if it "
                         "is gone, remove its pods from the Service",
                         next_hop),
      .evidence = {{"neighbour", {{"address", next_hop}, {"device", device}}}}};
  // A stray bridge whose subnet overlaps the pods' looks the same, and only the route shows it.
  const auto route = held->via == held->tuple.dst.address
                         ? route_taken(facts, passages_of(*facts.last_fate()).back())
                         : std::nullopt;
  if (route) finding.explanation += fmt::format(" (route \"{}\")", route->words);
  const auto link = facts.link_at(*held);
  const auto far = link ? facts.node.far_end(held->netns, *link, held->time) : std::nullopt;
  if (far && far->link.xdp) {
    finding.explanation +=
        fmt::format("; the request goes to XDP program {} on {}", far->link.xdp->name, far->link.name);
    if (far->link.xdp->name.starts_with("_agent"))
      finding.fix = "Mizar's bouncer answers ARP: check that it is up and knows " + next_hop;
  } else if (const auto proxy = arp_proxy(facts, *held)) {
    explain_proxy_arp(facts, *held, *proxy, finding);
  }
  return finding;
}

std::optional<Finding> neighbour_table_full(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr) return std::nullopt;
  const bool named = drop->reason == "NEIGH_CREATEFAIL";
  if (!named && !(lacks_reason(*drop) && drop->function.ends_with("_finish_output2"))) return std::nullopt;
  const bool ipv6 = (drop->tunnel != Tunnel::none ? drop->via : drop->tuple.dst.address).is_ipv6();
  const auto tables = facts.node.neighbour_tables(drop->netns, drop->time);
  const NeighbourTable* table =
      first_of(items(tables), [&](const NeighbourTable& each) { return each.ipv6 == ipv6; });
  if (table == nullptr || table->overflows == 0) return std::nullopt;
  const std::string stem = fmt::format("net.ipv{}.neigh.default.gc_thresh", ipv6 ? 6 : 4);
  const auto& limits = table->thresholds;
  return Finding{
      .confidence = named ? Confidence::observed : Confidence::inferred,
      .explanation = fmt::format("{} was dropped {}: the neighbour table, which all namespaces share, had no "
                                 "room ({} entries; gc_thresh {}, {} and {})",
                                 facts.packet_name(), facts.place(*drop), table->entries, limits[0],
                                 limits[1], limits[2]),
      .confirm = facts.command_in(
          drop->netns, fmt::format("ip -s ntable show name {}", ipv6 ? "ndisc_cache" : "arp_cache")),
      .fix = fmt::format("raise {}1, 2 and 3 on the host, to 4096, 8192 and 16384 for example", stem),
      .evidence = {{"sysctl", {{"name", stem + "3"}, {"value", limits[2]}}},
                   {"neighbour-table",
                    {{"entries", table->entries},
                     {"gc_thresh1", limits[0]},
                     {"gc_thresh2", limits[1]},
                     {"gc_thresh3", limits[2]}}}}};
}

std::optional<Finding> wrong_mac(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr || !drop->has(Note::other_host)) return std::nullopt;
  // A bridge port takes every frame, so a drop there has another reason.
  if (drop->reason != "OTHERHOST" && !(lacks_reason(*drop) && contains(drop->function, "_rcv")))
    return std::nullopt;
  const auto link = facts.link_at(*drop);
  const std::string own = link ? name_of(link->mac) : "";
  // The frame got its address where the packet was last routed.
  NetnsId sender = 0;
  for (const Hop& hop : facts.dropped()->path) {
    if (hop.step == Step::send || hop.step == Step::forward) sender = hop.netns;
  }
  Finding finding{
      .explanation =
          fmt::format("{} was dropped {}: its frame was for {}, and that device has {}", facts.packet_name(),
                      facts.place(*drop), name_of(drop->mac), link ? own : "another address"),
      .confirm = facts.command_in(sender != 0 ? sender : drop->netns,
                                  sender != 0 ? "ip neigh show nud all" : "ip link show"),
      .fix = fmt::format("delete the neighbour entry for {} {}, and find what changed the MAC (systemd's "
                         "MACAddressPolicy can)",
                         name_of(drop->mac), sender != 0 ? facts.place(sender) : "on the sending node"),
      .evidence = {{"link",
                    {{"device", std::string(drop->device.view())},
                     {"mac", text_or_null(own)},
                     {"frame_mac", name_of(drop->mac)}}}}};
  const auto links = facts.node.links(drop->netns, drop->time);
  const Link* bridge = first_of(
      items(links), [&](const Link& each) { return each.kind == "bridge" && each.mac == drop->mac; });
  if (bridge != nullptr && link && link->master == 0) {
    finding.explanation += fmt::format("; the frame was meant for bridge {}, of which {} is not a port",
                                       bridge->name, link->name);
    finding.confirm = facts.command_in(drop->netns, "bridge link show");
    finding.fix = fmt::format("put {} back on {}, or recreate the pod", link->name, bridge->name);
  }
  return finding;
}

}  // namespace

const CauseRule kNeighbourFailed{
    "neighbour-failed", "The next hop did not answer ARP or neighbour discovery.",
    "the next hop and the device; for Calico's proxy ARP, why it did not answer",
    "Check the next hop. For proxy ARP, give the node a default route and restore proxy_arp.",
    neighbour_failed};

const CauseRule kNeighbourTableFull{
    "neighbour-table-full", "The neighbour table, which all namespaces share, had no room for an entry.",
    "the thresholds", "Raise gc_thresh1, 2 and 3.", neighbour_table_full};

const CauseRule kWrongMac{"wrong-mac", "The frame was for another MAC address than the device's.",
                          "the device and both MACs", "Delete the sender's stale neighbour entry.",
                          wrong_mac};

}  // namespace causes
}  // namespace dnstrace
