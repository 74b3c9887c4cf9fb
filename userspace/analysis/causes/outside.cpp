// The packet left this node in good order.
#include <fmt/core.h>

#include "analysis/causes/catalogue.h"
#include "model/names.h"

namespace dnstrace::causes {
namespace {

// The gateway that the packet was routed to, or its destination on the link. Nothing if it was bridged, or
// if NAT changed its destination after the route was seen.
std::optional<Address> next_hop(const Fate& fate) {
  for (auto hop = fate.path.rbegin(); hop != fate.path.rend() && hop->netns == fate.last().netns; ++hop) {
    if (hop->step != Step::send && hop->step != Step::forward && hop->step != Step::neighbour) continue;
    if (hop->tuple.dst != fate.last().tuple.dst) break;
    return hop->via.is_unspecified() ? hop->tuple.dst.address : hop->via;
  }
  return std::nullopt;
}

struct Departure {
  std::string words;
  Address peer;
  Evidence evidence;
};

Departure departure_of(const Case& facts, const Fate& fate) {
  const Hop& exit = fate.last();
  const bool tunnelled = exit.tunnel != Tunnel::none;
  const std::optional<Address> via = tunnelled ? exit.via : next_hop(fate);
  std::string words = fmt::format("{} left on {} for {}", facts.packet_name(), exit.device.view(),
                                  exit.tuple.dst.to_string());
  if (tunnelled) {
    words += fmt::format(", inside {} to {}", name_of(exit.tunnel), exit.via.to_string());
  } else if (via && *via != exit.tuple.dst.address) {
    words += fmt::format(" via {}", via->to_string());
  }
  const std::string via_text = via ? via->to_string() : "";
  return {words,
          tunnelled ? exit.via : exit.tuple.dst.address,
          {"route",
           {{"table", {}},
            {"prefix", {}},
            {"device", std::string(exit.device.view())},
            {"gateway", text_or_null(tunnelled ? "" : via_text)},
            {"tunnel", text_or_null(name_of(exit.tunnel))},
            {"tunnel_peer", text_or_null(tunnelled ? via_text : "")}}}};
}

}  // namespace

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
  std::string others = "no answer from that address was seen in this trace";
  if (facts.visibility.backend_last_answered) {
    const Duration gap = journey.start - *facts.visibility.backend_last_answered;
    others = gap < 0s ? "that address has answered others since"
                      : fmt::format("that address last answered {} earlier", format_duration(gap));
  }
  finding.explanation = fmt::format("{}, and nothing came back within {}; {}", departure.words,
                                    format_duration(journey.end - journey.start), others);
  finding.fix = fmt::format(
      "check that {} is up, and that no firewall on the way blocks {}; dnstrace on the far "
      "node shows whether it arrives",
      peer, exit.tunnel == Tunnel::none ? "it" : name_of(exit.tunnel));
  return finding;
}

}  // namespace dnstrace::causes
