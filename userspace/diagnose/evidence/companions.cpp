#include "diagnose/evidence/companions.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/evidence/encryption.h"
#include "diagnose/evidence/neighbours.h"

namespace dnstrace {
namespace {

std::optional<DecidingRule> certain_drop(const Case& facts, NetnsId netns, RuleQuery query,
                                         const std::optional<std::string>& device, bool incoming, Time time) {
  using enum NetfilterHook;
  (incoming ? query.in_device : query.out_device) = device;
  for (const NetfilterHook hook :
       incoming ? std::array{prerouting, input} : std::array{output, postrouting}) {
    query.hook = hook;
    const RuleWalk walk = facts.node.walk_rules(netns, query, time);
    for (const RuleMatch& match : walk.matches) {
      if (walk.current && match.certain)
        return inferred_rule(netns, match,
                             !match.rule.number                          ? "policy"
                             : match.action == RuleMatch::Action::reject ? "reject"
                                                                         : "drop");
    }
  }
  return std::nullopt;
}

// An ICMP type and code stand where a source port would.
RuleQuery discovery_message(uint8_t type, const std::optional<Address>& from,
                            const std::optional<Address>& to) {
  constexpr Protocol kIcmpv6{58};
  return {
      .ipv6 = true, .src = from, .dst = to, .protocol = kIcmpv6, .src_port = type << 8, .untracked = true};
}

Address solicited_node_group(const Address& target) {
  std::array<uint8_t, 16> group{0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xff};
  std::ranges::copy(target.bytes().last(3), group.end() - 3);
  return Address::from_bytes(group);
}

std::optional<LostCompanion> lost_discovery(const Case& facts, const Hop& held) {
  constexpr uint8_t kSolicitation = 135;
  constexpr uint8_t kAdvertisement = 136;
  const auto link = facts.link_at(held);
  if (!link) return std::nullopt;
  const bool ipv6 = held.via.is_ipv6();
  const std::optional<Address> asker = asking_address(facts, held);
  const RuleQuery question = ipv6 ? discovery_message(kSolicitation, asker, solicited_node_group(held.via))
                                  : RuleQuery{.src = asker, .dst = held.via, .arp_operation = 1};
  const RuleQuery answer = ipv6 ? discovery_message(kAdvertisement, held.via, asker)
                                : RuleQuery{.src = held.via, .dst = asker, .arp_operation = 2};
  auto holder = holder_on_link(facts, held);
  if (!holder) holder = arp_proxy(facts, held);

  auto rule = certain_drop(facts, held.netns, question, link->name, false, held.time);
  if (!rule && holder)
    rule = certain_drop(facts, holder->netns, question, holder->link.name, true, held.time);
  const bool was_asked = !rule;
  if (!rule && holder) rule = certain_drop(facts, holder->netns, answer, holder->link.name, false, held.time);
  if (!rule) rule = certain_drop(facts, held.netns, answer, link->name, true, held.time);
  if (!rule) return std::nullopt;
  return LostCompanion{
      std::move(*rule),
      fmt::format("{} for {} was never sent", facts.packet_name(), held.tuple.dst.to_string()),
      fmt::format("the {} for {}",
                  ipv6 ? (was_asked ? "neighbour advertisement" : "neighbour solicitation")
                       : (was_asked ? "ARP reply" : "ARP request"),
                  held.via.to_string()),
      ipv6 ? "ICMPv6 neighbour solicitations and advertisements (types 135 and 136)"
           : "ARP requests and replies",
      "neighbour-failed"};
}

std::optional<LostCompanion> lost_carrier(const Case& facts, const Hop& exit) {
  const auto way = encrypted_way(facts, exit);
  if (!way) return std::nullopt;
  const Address& peer = way->peer.address;
  RuleQuery query{.ipv6 = peer.is_ipv6(), .dst = peer, .protocol = way->protocol};
  if (way->peer.port != 0) query.dst_port = way->peer.port;
  // A tunnel's own packets are often routed by a mark, so the device is left open.
  auto rule = certain_drop(facts, exit.netns, query, std::nullopt, false, exit.time);
  if (!rule) return std::nullopt;
  return LostCompanion{std::move(*rule), fmt::format("{} went into {}", facts.packet_name(), way->name()),
                       fmt::format("the encrypted packet to {}", peer.to_string()),
                       fmt::format("{} to {}", way->carrier(), peer.to_string()), "lost-outside"};
}

std::optional<LostCompanion> lost_on_arrival(const Case& facts) {
  const auto incoming = incoming_encrypted_drop(facts);
  // The hop of a packet that was followed has the inner tuple.
  if (!incoming || incoming->hop.drop_kind != DropKind::netfilter || incoming->hop.packet != 0)
    return std::nullopt;
  const Hop& drop = incoming->hop;
  const auto& [sender, own] = drop.tuple;
  const bool is_udp = own.port != 0;
  RuleQuery query{.ipv6 = own.address.is_ipv6(),
                  .src = sender.address,
                  .dst = own.address,
                  .protocol = is_udp ? Protocol::udp : Protocol{type_of(Tunnel::ipsec).protocol},
                  .conntrack = drop.conntrack};
  if (is_udp) query.dst_port = own.port;
  const std::string traffic =
      fmt::format("{} from {}", is_udp ? fmt::format("UDP {}", own.port) : "ESP", sender.address.to_string());
  auto rule = certain_drop(facts, drop.netns, query, std::string(drop.device.view()), true, drop.time);
  if (!rule) return std::nullopt;
  return LostCompanion{std::move(*rule), incoming->context, incoming->packet, traffic,
                       incoming->context.empty() ? "" : "lost-outside"};
}

std::optional<LostCompanion> look_for_companion(const Case& facts) {
  if (!facts.visibility.traced) return std::nullopt;
  if (const Hop* held = unresolved_neighbour(facts)) return lost_discovery(facts, *held);
  if (auto lost = lost_on_arrival(facts)) return lost;
  const Fate* fate = facts.last_fate();
  // An outer packet that was seen has passed the rules.
  if (facts.outcome != Outcome::left_node || fate == nullptr || facts.journey.rejection ||
      !fate->outer.empty())
    return std::nullopt;
  return lost_carrier(facts, fate->last());
}

}  // namespace

const LostCompanion* lost_companion(const Case& facts) {
  if (!facts.looked_up_companion) {
    auto found = look_for_companion(facts);
    facts.looked_up_companion = found ? std::make_shared<LostCompanion>(std::move(*found)) : nullptr;
  }
  return facts.looked_up_companion->get();
}

}  // namespace dnstrace
