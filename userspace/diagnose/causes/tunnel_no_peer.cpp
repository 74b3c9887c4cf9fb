#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/encryption.h"
#include "diagnose/evidence/neighbours.h"
#include "model/names.h"

namespace dnstrace::causes {
namespace {

constexpr std::string_view kAgentFix =
    "the network plugin's agent on this node should have written it: read its log, and restart it";

Evidence tunnel_evidence(const Link& link, std::string_view missing, const std::string& key) {
  return {"tunnel",
          {{"device", link.name}, {"type", link.kind}, {"missing", std::string(missing)}, {"for", key}}};
}

std::optional<Finding> blame_vxlan(const Case& facts, const Passage& passage, const Hop& exit,
                                   const Link& link) {
  const auto peers = facts.node.tunnel_peers(exit.netns, exit.time);
  const auto has_entry = [&](const Mac& mac) {
    return any_of(items(peers),
                  [&](const Neighbour& each) { return each.ifindex == link.ifindex && each.mac == mac; });
  };
  const auto gateway = passage.gateway();
  // The entry for the address of all zeros takes whatever has no other.
  if (!peers || !gateway || link.peers_elsewhere || has_entry({})) return std::nullopt;
  const Address next_hop = gateway->is_unspecified() ? exit.tuple.dst.address : *gateway;
  const std::string start = fmt::format("{} for {} was routed to {} {}, which has no", facts.packet_name(),
                                        exit.tuple.dst.to_string(), link.name, facts.place(exit.netns));
  if (unresolved_neighbour(facts) != nullptr) {
    return Finding{.confidence = Confidence::inferred,
                   .explanation = fmt::format("{} neighbour entry for {}, and no peer to ask for one", start,
                                              next_hop.to_string()),
                   .confirm = facts.command_in(exit.netns, "ip neigh show dev " + shell_quote(link.name)),
                   .fix = std::string(kAgentFix),
                   .evidence = {tunnel_evidence(link, "neighbour", next_hop.to_string())}};
  }
  const auto neighbours = facts.node.neighbours(exit.netns, exit.time);
  const Neighbour* neighbour = first_of(items(neighbours), [&](const Neighbour& each) {
    return each.ifindex == link.ifindex && each.address == next_hop;
  });
  if (neighbour == nullptr || !neighbour->mac) return std::nullopt;
  const std::string mac = name_of(*neighbour->mac);
  const auto links = facts.node.links(exit.netns, exit.time);
  if (const Neighbour* looped = first_of(items(peers), [&](const Neighbour& each) {
        return each.ifindex == link.ifindex && each.mac == neighbour->mac &&
               has_address(items(links), each.address);
      })) {
    return Finding{.explanation = fmt::format(
                       "{} usable forwarding entry for {}: it leads to {}, this node's own address", start,
                       mac, looped->address.to_string()),
                   .confirm = facts.command_in(exit.netns, "bridge fdb show dev " + shell_quote(link.name)),
                   .fix =
                       "two nodes announce that address, as virtual machines behind NAT do: tell the network "
                       "plugin which interface joins the nodes",
                   .evidence = {tunnel_evidence(link, "remote-peer", mac)}};
  }
  if (facts.drop_of(DropKind::tunnel_output) == nullptr || has_entry(*neighbour->mac)) return std::nullopt;
  return Finding{.explanation = fmt::format("{} forwarding entry for {}, the MAC address of next hop {}",
                                            start, mac, next_hop.to_string()),
                 .confirm = facts.command_in(exit.netns, "bridge fdb show dev " + shell_quote(link.name)),
                 .fix = std::string(kAgentFix),
                 .evidence = {tunnel_evidence(link, "forwarding-entry", mac)}};
}

std::optional<Finding> blame_wireguard(const Case& facts, const Hop& exit, const Link& link) {
  const auto peers = facts.node.wireguard_peers(exit.netns, link.ifindex, exit.time);
  const WireGuardPeer* peer = peer_for(items(peers), addressee_of(exit));
  if (!peers || facts.drop_outside_rules() == nullptr || (peer != nullptr && peer->endpoint))
    return std::nullopt;
  const std::string address = addressee_of(exit).to_string();
  return Finding{.explanation = fmt::format(
                     "{} was routed to WireGuard device {} {}, where {}", facts.packet_name(), link.name,
                     facts.place(exit.netns),
                     peer != nullptr ? fmt::format("the peer that allows {} has no endpoint", address)
                                     : "no peer allows " + address),
                 .confirm = facts.command_in(exit.netns, "wg show " + shell_quote(link.name)),
                 .fix = peer != nullptr ? "give that peer an endpoint, or have it connect first"
                                        : fmt::format("add {}'s range to the AllowedIPs of the node that has "
                                                      "it; if a network plugin manages {}, read its log",
                                                      address, link.name),
                 .evidence = {tunnel_evidence(link, peer != nullptr ? "endpoint" : "allowed-ips", address)}};
}

std::optional<Finding> blame_missing_state(const Case& facts) {
  const auto drop = possible_ipsec_drop(facts);
  const auto count = drop ? facts.node.counter(drop->netns, "XfrmOutNoStates", drop->time) : std::nullopt;
  if (!drop || (count ? *count == 0 : !drop->has_reason)) return std::nullopt;
  const auto policy = policy_for(facts, *drop, IpsecPolicy::Direction::out);
  if (!policy || policy->blocks || !policy->demands || !facts.node.ipsec_states(drop->netns, drop->time) ||
      state_for(facts, *drop, *policy->demands))
    return std::nullopt;
  const std::string peer = peer_of(*policy->demands, *drop).to_string();
  return Finding{
      .confidence = confidence_in(*drop),
      .explanation =
          fmt::format("{} must be encrypted {} by IPsec policy \"{}\", and there is no IPsec state for {}",
                      facts.packet_name(), facts.place(drop->netns), describe(*policy), peer),
      .confirm = facts.command_in(drop->netns, "ip xfrm state list nokeys dst " + peer),
      .fix = fmt::format(
          "read the log of the IKE daemon or network plugin that should have agreed on keys with {}", peer),
      .evidence = {policy_evidence(policy, "XfrmOutNoStates", count)}};
}

std::optional<Finding> find_tunnel_no_peer(const Case& facts) {
  if (auto finding = blame_missing_state(facts)) return finding;
  const Fate* fate = facts.last_fate();
  if (facts.outcome != Outcome::dropped || fate == nullptr || fate->filter ||
      is_encrypted(fate->last().tunnel))
    return std::nullopt;
  const Passage passage = passages_of(*fate).back();
  const Hop* exit = fate->last().tunnel == Tunnel::none ? passage.exit() : nullptr;
  if (const auto link = exit != nullptr ? facts.link_at(*exit) : std::nullopt; link && link->kind == "vxlan")
    return blame_vxlan(facts, passage, *exit, *link);
  // It may be in another tunnel already.
  const Hop* handed = passage.has(Step::transmit) ? fate->find_last(Step::transmit) : nullptr;
  const auto link = handed != nullptr ? facts.link_at(*handed) : std::nullopt;
  return link && link->kind == "wireguard" ? blame_wireguard(facts, *handed, *link) : std::nullopt;
}

}  // namespace

Cause tunnel_no_peer() {
  return {.id = "tunnel-no-peer",
          .rank = 2150,
          .meaning =
              "A tunnel has no usable peer for the packet: no VXLAN forwarding entry that leads to another "
              "node, no WireGuard peer that "
              "allows the address, or no IPsec state.",
          .names = "the device or policy, and the entry that is missing",
          .usual_fix =
              "Read the log of the network plugin's agent on this node, which should have written that "
              "entry, and restart it.",
          .test = find_tunnel_no_peer,
          .follows_restarts = true,
          .keeps_symptom = true};
}

}  // namespace dnstrace::causes
