#include "diagnose/evidence/encryption.h"

#include <fmt/core.h>

#include "base/lists.h"

namespace dnstrace {

std::string EncryptedWay::carrier() const {
  constexpr Protocol kEsp{50};
  if (peer.port != 0) return fmt::format("UDP {}", peer.port);
  return protocol == kEsp ? "ESP" : fmt::format("IP protocol {}", static_cast<int>(protocol));
}

const WireGuardPeer* peer_for(const std::vector<WireGuardPeer>& peers, const Address& address) {
  const WireGuardPeer* best = nullptr;
  int longest = -1;
  for (const WireGuardPeer& peer : peers) {
    for (const Prefix& allowed : peer.allowed) {
      if (allowed.length <= longest || !allowed.contains(address)) continue;
      best = &peer;
      longest = allowed.length;
    }
  }
  return best;
}

std::optional<IpsecPolicy> policy_for(const Case& facts, const Hop& hop, IpsecPolicy::Direction direction) {
  const auto fits = [](auto wanted, auto given) { return wanted == 0 || wanted == given; };
  const auto selects = [&](const IpsecPolicy& policy) {
    if (!policy.dst.contains(addressee_of(hop))) return false;
    // Of another tunnel's outer header, only the destination is known.
    if (hop.tunnel != Tunnel::none) return fits(policy.protocol, type_of(hop.tunnel).protocol);
    return policy.src.contains(hop.tuple.src.address) &&
           fits(policy.protocol, static_cast<uint8_t>(facts.journey.protocol)) &&
           fits(policy.src_port, hop.tuple.src.port) && fits(policy.dst_port, hop.tuple.dst.port);
  };
  std::optional<IpsecPolicy> best;
  const auto policies = facts.node.ipsec_policies(hop.netns, hop.time);
  for (const IpsecPolicy& policy : items(policies)) {
    if (policy.direction == direction && !policy.for_interface && selects(policy) &&
        (hop.mark & policy.mark_mask) == policy.mark && (!best || policy.priority < best->priority))
      best = policy;
  }
  return best;
}

Address peer_of(const IpsecPolicy::Template& demand, const Hop& hop) {
  return demand.peer.is_unspecified() ? addressee_of(hop) : demand.peer;
}

std::optional<IpsecState> state_for(const Case& facts, const Hop& hop, const IpsecPolicy::Template& demand) {
  const auto states = facts.node.ipsec_states(hop.netns, hop.time);
  const IpsecState* state = first_of(items(states), [&](const IpsecState& each) {
    return each.destination == peer_of(demand, hop) && each.protocol == demand.protocol &&
           each.reqid == demand.reqid;
  });
  return state != nullptr ? std::optional(*state) : std::nullopt;
}

Evidence policy_evidence(const std::optional<IpsecPolicy>& policy, std::string_view counter,
                         std::optional<int64_t> count) {
  return {"ipsec",
          {{"policy", text_or_null(policy ? describe(*policy) : "")},
           {"counter", text_or_null(counter)},
           {"count", count ? Evidence::Value(*count) : Evidence::Value()}}};
}

std::optional<Hop> possible_ipsec_drop(const Case& facts) {
  if (const auto& call = facts.journey.failed_call; call && !facts.journey.reply)
    return Hop{.time = call->time, .netns = call->netns, .tuple = call->tuple};
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr || is_encrypted(drop->tunnel) ||
      (drop->has_reason && drop->drop_kind != DropKind::ipsec_policy))
    return std::nullopt;
  return *drop;
}

std::optional<EncryptedWay> encrypted_way(const Case& facts, const Hop& exit) {
  if (is_encrypted(exit.tunnel)) return std::nullopt;
  if (exit.handover == Handover::ipsec) {
    const auto policy = policy_for(facts, exit, IpsecPolicy::Direction::out);
    const auto state = policy && policy->demands ? state_for(facts, exit, *policy->demands) : std::nullopt;
    if (!state) return std::nullopt;
    return EncryptedWay{false,
                        {state->destination, state->udp_port},
                        state->udp_port != 0 ? Protocol::udp : Protocol{state->protocol}};
  }
  const auto link = facts.link_at(exit);
  if (!link || link->kind != "wireguard") return std::nullopt;
  const auto peers = facts.node.wireguard_peers(exit.netns, link->ifindex, exit.time);
  const WireGuardPeer* peer = peer_for(items(peers), addressee_of(exit));
  if (peer == nullptr || !peer->endpoint) return std::nullopt;
  return EncryptedWay{true, *peer->endpoint, Protocol::udp, peer->since_handshake};
}

std::optional<IncomingDrop> incoming_encrypted_drop(const Case& facts) {
  if (const Hop* own = facts.drop_outside_rules(); own != nullptr && is_encrypted(own->tunnel)) {
    const auto links = facts.node.links(own->netns, own->time);
    const bool is_for_here = has_address(items(links), own->via);
    return is_for_here ? std::optional(IncomingDrop{*own, std::string(facts.packet_name())}) : std::nullopt;
  }
  const Journey& journey = facts.journey;
  if (facts.outcome != Outcome::left_node || !journey.request || journey.reply || journey.rejection)
    return std::nullopt;
  const Hop& exit = journey.request->last();
  const auto way = encrypted_way(facts, exit);
  if (!way) return std::nullopt;
  const Address& peer = way->peer.address;
  const std::string context =
      fmt::format("{} went into {} to {}", facts.packet_name(), way->name(), peer.to_string());
  const Knowledge& known = facts.knowledge;
  // The peer may be in view too, behind a wire.
  const std::vector<Hop>& outer = journey.request->outer;
  if (const Hop* own =
          outer.empty() ? nullptr : known.encrypted_drops.with_id(outer.back().outer_id(), exit.time))
    return IncomingDrop{*own, "its encrypted packet", context};
  // A tunnel that works drops a stray packet now and then, as when its keys change.
  const Hop* drop = known.encrypted_drops.latest_from(peer, exit.time, exit.time + facts.settings.slow);
  if (drop == nullptr || drop->netns != exit.netns || known.history.next_hop_answered(peer) > exit.time)
    return std::nullopt;
  return IncomingDrop{*drop, "what that peer sent back", context};
}

}  // namespace dnstrace
