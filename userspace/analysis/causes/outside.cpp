// The packet left this node in good order.
#include <fmt/core.h>

#include "analysis/causes/catalogue.h"
#include "analysis/causes/route_choice.h"
#include "model/names.h"

namespace dnstrace::causes {
namespace {

struct Departure {
  std::string words;
  Address peer;
  Address next_hop;
  Evidence evidence;
};

Departure departure_of(const Case& facts, const Fate& fate) {
  const Hop& exit = fate.last();
  const bool tunnelled = exit.tunnel != Tunnel::none;
  const Passage passage = passages_of(fate).back();
  const auto route = route_taken(facts, passage);
  const Address gateway = passage.gateway().value_or(route ? route->gateway : Address());
  Departure departure{
      fmt::format("{} left on {} for {}", facts.packet_name(), exit.device.view(),
                  exit.tuple.dst.to_string()),
      tunnelled ? exit.via : exit.tuple.dst.address, tunnelled ? exit.via : gateway,
      route ? route->evidence()
            : Evidence{"route",
                       {{"table", {}},
                        {"prefix", {}},
                        {"device", std::string(exit.device.view())},
                        {"gateway", text_or_null(gateway.is_unspecified() ? "" : gateway.to_string())}}}};
  if (tunnelled) {
    departure.words += fmt::format(", inside {} to {}", name_of(exit.tunnel), exit.via.to_string());
  } else if (exit.handover == Handover::ipsec) {
    departure.words = fmt::format("{} for {} was handed to IPsec, past which it cannot be followed",
                                  facts.packet_name(), exit.tuple.dst.to_string());
  } else if (!gateway.is_unspecified()) {
    departure.words += " via " + gateway.to_string();
  }
  departure.evidence.fields.emplace_back("tunnel", text_or_null(name_of(exit.tunnel)));
  departure.evidence.fields.emplace_back("tunnel_peer", text_or_null(tunnelled ? exit.via.to_string() : ""));
  return departure;
}

std::string when_answered(std::string_view who, Time answered, Time start) {
  return answered > start
             ? fmt::format("{} has answered others since", who)
             : fmt::format("{} last answered {} earlier", who, format_duration(start - answered));
}

std::string how_others_fare(const Case& facts, const Departure& departure) {
  const History& history = facts.knowledge.history;
  const Time start = facts.journey.start;
  if (const auto answered = history.backend_answered(facts.backend().address))
    return when_answered("that address", *answered, start);
  if (departure.next_hop.is_unspecified()) return "no answer from that address was seen in this trace";
  const std::string behind = "behind " + departure.next_hop.to_string();
  if (const auto answered = history.next_hop_answered(departure.next_hop))
    return when_answered("another address " + behind, *answered, start);
  return fmt::format("no answer from {} was seen in this trace", behind);
}

std::optional<Finding> rejected_outside(const Case& facts) {
  const Journey& journey = facts.journey;
  if (facts.outcome != Outcome::left_node || !journey.rejection || !journey.request || journey.reply)
    return std::nullopt;
  const Rejection& rejection = *journey.rejection;
  const Departure departure = departure_of(facts, *journey.request);
  const std::string sender = rejection.sender.to_string();
  const std::string message = rejection.icmp ? "ICMP " + name_of(*rejection.icmp) : "a TCP reset";
  const bool closed_port = !rejection.icmp || rejection.icmp->is_port_unreachable();
  const auto number = [&](uint8_t Icmp::*field) {
    return rejection.icmp ? Evidence::Value((*rejection.icmp).*field) : Evidence::Value();
  };
  return Finding{
      .explanation = fmt::format("{}, and {} sent back {}", departure.words, sender, message),
      .confirm = facts.command_in(journey.request->last().netns,
                                  fmt::format("tcpdump -n -c 10 -i {} host {}",
                                              shell_quote(rejection.arrival.device.view()), sender)),
      .fix = fmt::format("look at {}: {}; dnstrace on its node names the cause", sender,
                         closed_port ? "nothing listens on that port, or a firewall rejects it"
                                     : "its firewall or its routes refuse the packet"),
      .evidence = {departure.evidence,
                   {"rejection",
                    {{"sender", sender},
                     {"message", message},
                     {"icmp_type", number(&Icmp::type)},
                     {"icmp_code", number(&Icmp::code)}}}}};
}

std::optional<Finding> lost_outside(const Case& facts) {
  const Fate* fate = facts.last_fate();
  if (facts.outcome != Outcome::left_node || fate == nullptr) return std::nullopt;
  const Journey& journey = facts.journey;
  const Hop& exit = fate->last();
  const Departure departure = departure_of(facts, *fate);
  const std::string peer = departure.peer.to_string();
  Finding finding{.confidence = Confidence::inferred,
                  .confirm = facts.command_in(exit.netns, "ip route get " + peer),
                  .evidence = {departure.evidence}};
  if (journey.reply) {
    finding.explanation = departure.words + ", although the client is on this node";
    finding.fix = fmt::format("restore this node's route to {}", exit.tuple.dst.address.to_string());
    return finding;
  }
  finding.explanation =
      fmt::format("{}, and nothing came back within {}; {}", departure.words,
                  format_duration(journey.end - journey.start), how_others_fare(facts, departure));
  finding.fix = fmt::format(
      "check that {} is up, and that no firewall on the way blocks {}; dnstrace on the far "
      "node shows whether it arrives",
      peer, exit.tunnel == Tunnel::none ? "it" : name_of(exit.tunnel));
  if (exit.handover == Handover::ipsec) {
    finding.confirm = facts.command_in(exit.netns, "ip -s xfrm policy");
    finding.fix =
        "check the IPsec states of both nodes, and that no firewall on or between them blocks ESP or UDP "
        "4500; "
        "dnstrace on the far node shows whether it arrives";
  }
  return finding;
}

}  // namespace

const CauseRule kRejectedOutside{
    "rejected-outside", "The packet left this node, and an ICMP error or a TCP reset came back.",
    "the sender and the code", "Run dnstrace on the node that sent the refusal.", rejected_outside};

// No one node can tell. See replay/joined_verdict.cpp.
const CauseRule kLostBetweenNodes{
    "lost-between-nodes", "Recordings of two nodes show the packet leaving one and never reaching the other.",
    "both nodes, and the leg",
    "Check the network between the two: firewalls and security groups, tunnel ports included, routes and "
    "source address checks.",
    [](const Case&) { return std::optional<Finding>(); }};

const CauseRule kLostOutside{
    "lost-outside", "The packet left this node in good order, and nothing came back.",
    "the device, the next hop or tunnel peer, and whether it answers others",
    "Check the far node and the firewalls between, tunnel ports included. Run dnstrace there too.",
    lost_outside};

}  // namespace dnstrace::causes
