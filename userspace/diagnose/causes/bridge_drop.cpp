#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/neighbours.h"

namespace dnstrace::causes {
namespace {

// A frame's way across a bridge. An end that is null is the bridge's own device.
struct Crossing {
  NetnsId netns = 0;
  Time time{};
  Snapshot<Link> links;
  const Link* bridge = nullptr;
  const Link* from = nullptr;
  const Link* to = nullptr;
  bool knows_destination = false;
};

struct BridgeSetting {
  const Link* port;
  std::string_view name;
  std::string words;
  std::string_view fix;
};

std::optional<Crossing> crossing_at(const Case& facts, const Hop& hop, uint32_t ifindex,
                                    const Address& next_hop) {
  Crossing way{hop.netns, hop.time, facts.node.links(hop.netns, hop.time)};
  const Link* entry = find_link(items(way.links), ifindex);
  if (entry == nullptr) return std::nullopt;
  way.from = entry->kind == "bridge" ? nullptr : entry;
  way.bridge = way.from != nullptr ? find_link(items(way.links), entry->master) : entry;
  if (way.bridge == nullptr || way.bridge->kind != "bridge") return std::nullopt;
  const auto pod = facts.node.find_pod(hop.netns, next_hop, hop.time);
  const Link* port = pod ? find_link(items(way.links), pod->host_link) : nullptr;
  if (port != nullptr && port->master == way.bridge->ifindex) way.to = port;
  way.knows_destination = way.to != nullptr || way.bridge->owns(next_hop);
  return way;
}

std::optional<Crossing> failed_crossing(const Case& facts, const Fate& fate) {
  if (const Hop* held = unresolved_neighbour(facts)) {
    const auto link = facts.link_at(*held);
    const auto far = link ? facts.node.far_end(held->netns, *link, held->time) : std::nullopt;
    return far ? crossing_at(facts, {.time = held->time, .netns = far->netns}, far->link.ifindex, held->via)
               : crossing_at(facts, *held, held->ifindex, held->via);
  }
  std::vector<Passage> passages = passages_of(fate);
  if (fate.end != Fate::End::vanished && facts.drop_of(DropKind::bridge) == nullptr) {
    // It may have been flooded, and let out only by the ports that it was not meant for.
    if (!fate.last().has(Note::other_host) || passages.size() < 2) return std::nullopt;
    passages.pop_back();
  }
  const Passage& passage = passages.back();
  const Hop* routed = passage.routing();
  const auto entry = facts.link_at(routed != nullptr ? *routed : passage.first());
  return entry ? crossing_at(facts, passage.last(), entry->ifindex, fate.last().tuple.dst.address)
               : std::nullopt;
}

std::optional<BridgeSetting> refusing_vlan(const Case& facts, const Crossing& way) {
  const auto vlans = way.bridge->filters_vlans ? facts.node.port_vlans(way.netns, way.time) : nullptr;
  // What comes in on an uplink may have a tag.
  if (!vlans || !way.knows_destination || (way.from != nullptr && !way.from->is_pair())) return std::nullopt;
  const auto vlans_of = [&](const Link& port) {
    const PortVlans* own =
        first_of(*vlans, [&](const PortVlans& each) { return each.ifindex == port.ifindex; });
    return own != nullptr ? *own : PortVlans();
  };
  constexpr std::string_view kFix =
      "put both in one VLAN; for the bridge plugin that is the vlan setting of the CNI configuration";
  const Link& from = way.from != nullptr ? *way.from : *way.bridge;
  const Link& to = way.to != nullptr ? *way.to : *way.bridge;
  const std::optional<uint16_t> vlan = vlans_of(from).untagged;
  if (!vlan) return BridgeSetting{&from, "vlan", from.name + " has no VLAN for frames without a tag", kFix};
  if (any_of(vlans_of(to).ranges,
             [&](const auto& range) { return range.first <= *vlan && *vlan <= range.second; }))
    return std::nullopt;
  return BridgeSetting{&to, "vlan", fmt::format("{} is in VLAN {}, and {} is not", from.name, *vlan, to.name),
                       kFix};
}

std::optional<BridgeSetting> refusing_setting(const Case& facts, const Crossing& way) {
  constexpr auto kStates =
      std::to_array<std::string_view>({"disabled", "listening", "learning", "forwarding", "blocking"});
  for (const Link* port : {way.from, way.to}) {
    if (port != nullptr && port->carrier && port->port_state != Link::kForwarding &&
        port->port_state < kStates.size())
      return BridgeSetting{
          port, "state", fmt::format("port {} is {}, not forwarding", port->name, kStates[port->port_state]),
          "if the spanning tree protocol holds new ports back, turn it off on this bridge; otherwise find "
          "what set the port's state"};
  }
  if (way.from != nullptr && way.to != nullptr && way.from->isolated && way.to->isolated)
    return BridgeSetting{way.to, "isolated",
                         fmt::format("ports {} and {} are both isolated", way.from->name, way.to->name),
                         "turn isolation off for the server's port; for the bridge plugin that is "
                         "portIsolation in the CNI configuration"};
  return refusing_vlan(facts, way);
}

std::optional<Finding> find_bridge_drop(const Case& facts) {
  const Fate* fate = facts.last_fate();
  if (facts.outcome != Outcome::dropped || fate == nullptr || fate->filter) return std::nullopt;
  const auto way = failed_crossing(facts, *fate);
  const auto setting = way ? refusing_setting(facts, *way) : std::nullopt;
  if (!way || !setting) return std::nullopt;
  const bool waited = unresolved_neighbour(facts) != nullptr;
  return Finding{
      .confidence = facts.drop_of(DropKind::bridge) != nullptr ? Confidence::observed : Confidence::inferred,
      .explanation =
          fmt::format("bridge {} {} refused {}{}: {}", way->bridge->name, facts.place(way->netns),
                      waited ? "the search for the next hop of " : "", facts.packet_name(), setting->words),
      .confirm = facts.command_in(way->netns, setting->name == "vlan" ? "bridge vlan show"
                                                                      : "bridge -d link show dev " +
                                                                            shell_quote(setting->port->name)),
      .fix = std::string(setting->fix),
      .evidence = {{"link",
                    {{"device", setting->port->name},
                     {"bridge", way->bridge->name},
                     {"setting", std::string(setting->name)}}}}};
}

}  // namespace

Cause bridge_drop() {
  return {.id = "bridge-drop",
          .rank = 1750,
          .meaning =
              "A bridge refused the frame, or the ARP for it: a port is isolated or not forwarding, or the "
              "VLAN filter keeps the two apart.",
          .names = "the bridge, the port and its setting",
          .usual_fix = "Correct the port's setting, and the CNI configuration or the daemon that made it.",
          .test = find_bridge_drop,
          .keeps_symptom = true};
}

}  // namespace dnstrace::causes
