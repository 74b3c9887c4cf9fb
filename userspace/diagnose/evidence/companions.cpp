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

// The namespace in view that holds the address, and the device by which it is on the link.
std::optional<FarEnd> holder_on_link(const Case& facts, const Hop& held, const Link& link) {
  auto far = facts.node.far_end(held.netns, link, held.time);
  if (!far) return std::nullopt;
  if (const auto bridge = facts.bridge_of({.time = held.time, .netns = far->netns}, far->link))
    far->link = *bridge;
  return far->link.owns(held.via) ? far : std::nullopt;
}

std::optional<LostCompanion> lost_discovery(const Case& facts, const Hop& held) {
  constexpr uint8_t kSolicitation = 135;
  constexpr uint8_t kAdvertisement = 136;
  const auto link = held.via.is_ipv6() ? facts.link_at(held) : std::nullopt;
  if (!link) return std::nullopt;
  // The kernel asks from the packet's source if that is the device's own, and else from its link-local
  // address.
  const Address& source = held.tuple.src.address;
  const Prefix* link_local = first_of(link->addresses, [](const Prefix& own) {
    return own.address.is_ipv6() && own.address.is_link_local();
  });
  const std::optional<Address> asker = link->owns(source)      ? source
                                       : link_local != nullptr ? std::optional(link_local->address)
                                                               : std::nullopt;
  const RuleQuery question = discovery_message(kSolicitation, asker, solicited_node_group(held.via));
  const RuleQuery answer = discovery_message(kAdvertisement, held.via, asker);
  const auto holder = holder_on_link(facts, held, *link);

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
      fmt::format("the neighbour {} for {}", was_asked ? "advertisement" : "solicitation",
                  held.via.to_string()),
      "ICMPv6 neighbour solicitations and advertisements (types 135 and 136)", "neighbour-failed"};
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

std::optional<LostCompanion> look_for_companion(const Case& facts) {
  if (!facts.visibility.traced) return std::nullopt;
  if (const Hop* held = unresolved_neighbour(facts)) return lost_discovery(facts, *held);
  const Fate* fate = facts.last_fate();
  if (facts.outcome != Outcome::left_node || fate == nullptr || facts.journey.rejection) return std::nullopt;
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
