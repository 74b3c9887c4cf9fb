#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/departure.h"
#include "diagnose/prediction.h"
#include "model/names.h"

namespace dnstrace::causes {
namespace {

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
  for (const Address& server : {facts.backend().address, facts.journey.target().address}) {
    if (const auto answered = history.answered_on_standby(server))
      return when_answered(server.to_string(), *answered, start);
  }
  if (departure.next_hop.is_unspecified()) return "no answer from that address was seen in this trace";
  const std::string behind = "behind " + departure.next_hop.to_string();
  if (const auto answered = history.next_hop_answered(departure.next_hop))
    return when_answered("another address " + behind, *answered, start);
  return fmt::format("no answer from {} was seen in this trace", behind);
}

void explain_wireguard(const Case& facts, const Hop& exit, const EncryptedWay& way, Finding& finding) {
  const auto& age = way.since_handshake;
  finding.explanation +=
      age ? fmt::format("; the last handshake with that peer was {} ago", format_duration(*age))
          : "; there has never been a handshake with that peer";
  finding.confirm = facts.command_in(exit.netns, "wg show " + shell_quote(exit.device.view()));
  const std::vector<Hop>& outer = facts.last_fate()->outer;
  const std::string peer = way.peer.address.to_string();
  if (!outer.empty() && outer.back().device == exit.device) {
    finding.confirm = facts.command_in(exit.netns, "ip route get " + peer);
    finding.fix = fmt::format("route {}, the peer's own address, past {}: it now leads back into the tunnel",
                              peer, exit.device.view());
  } else if (facts.knowledge.history.next_hop_answered(way.peer.address) > exit.time) {
    finding.fix =
        "the tunnel carries other answers, so look at the server and at the far node's rules; dnstrace there "
        "names the cause";
  } else {
    // An outer packet shows that the keys have been agreed.
    finding.fix = fmt::format(
        "check that no firewall on or between the nodes blocks {} to {}, and that the far node {}allows {}; "
        "dnstrace there shows whether it arrives",
        way.carrier(), peer, outer.empty() ? "has this node's key and " : "",
        exit.tunnel == Tunnel::none ? exit.tuple.src.address.to_string() : "this node's address");
  }
  finding.evidence.push_back({"wireguard",
                              {{"device", std::string(exit.device.view())},
                               {"endpoint", way.peer.to_string()},
                               {"handshake_age_s", age ? Evidence::Value(*age / 1s) : Evidence::Value()}}});
}

std::optional<Finding> find_lost_outside(const Case& facts) {
  const Fate* fate = facts.last_fate();
  if (facts.outcome != Outcome::left_node || fate == nullptr) return std::nullopt;
  if (facts.prediction != nullptr) return unexplained_loss(facts, "the server and the way to it");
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
  if (departure.encrypted && departure.encrypted->is_wireguard) {
    explain_wireguard(facts, exit, *departure.encrypted, finding);
  } else if (exit.handover == Handover::ipsec) {
    finding.confirm = facts.command_in(exit.netns, "ip -s xfrm policy");
    finding.fix =
        "check the IPsec states of both nodes, and that no firewall on or between them blocks ESP or UDP "
        "4500; "
        "dnstrace on the far node shows whether it arrives";
  }
  return finding;
}

}  // namespace

Cause lost_outside() {
  return {.id = "lost-outside",
          .rank = 3700,
          .meaning = "The packet left this node in good order, and nothing came back.",
          .names = "the device, the next hop or tunnel peer, and whether it answers others",
          .usual_fix =
              "Check the far node and the firewalls between, tunnel ports included. Run dnstrace there too.",
          .test = find_lost_outside,
          .judges_untraced = true,
          .culprit = Culprit::next_hop};
}

}  // namespace dnstrace::causes
