#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/departure.h"
#include "diagnose/prediction.h"
#include "model/names.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_rejected_outside(const Case& facts) {
  const Journey& journey = facts.journey;
  if (facts.outcome != Outcome::left_node || !journey.rejection || !journey.request || journey.reply)
    return std::nullopt;
  if (facts.prediction != nullptr) return unexplained_loss(facts, "the server and the way to it");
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

}  // namespace

Cause rejected_outside() {
  return {.id = "rejected-outside",
          .rank = 3500,
          .meaning = "The packet left this node, and an ICMP error or a TCP reset came back.",
          .names = "the sender and the code",
          .usual_fix = "Run dnstrace on the node that sent the refusal.",
          .test = find_rejected_outside,
          .judges_untraced = true,
          .culprit = Culprit::next_hop};
}

}  // namespace dnstrace::causes
