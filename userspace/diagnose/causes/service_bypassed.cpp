#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/background.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_service_bypassed(const Case& facts) {
  const Journey& journey = facts.journey;
  const NetnsId node = facts.node.node_netns();
  if (journey.kind != Kind::dns || !journey.request || journey.reply || facts.translated() ||
      !facts.got_no_answer() || journey.acknowledged || journey.client_netns == 0 ||
      journey.client_netns == node)
    return std::nullopt;
  const Fate& request = *journey.request;
  const Hop* exit = first_of(request.path, [](const Hop& hop) { return hop.step == Step::transmit; });
  const auto link =
      exit != nullptr && exit->netns == journey.client_netns ? facts.link_at(*exit) : std::nullopt;
  // A card has no kind.
  if (!link || !holds(std::array<std::string_view, 4>{"macvlan", "ipvlan", "vlan", ""}, link->kind) ||
      request.end == Fate::End::delivered ||
      !facts.node.pod_addresses(journey.client_netns, journey.start).empty())
    return std::nullopt;
  const Endpoint& target = journey.asked.dst;
  const auto service = facts.knowledge.services.find(node, false, journey.protocol, target, journey.start);
  // In its L3 modes ipvlan does pass the node's rules, unless they have none for the address.
  const bool met_rules =
      any_of(request.path, [&](const Hop& hop) { return hop.netns == node && !is_outbound(hop.step); });
  // A Service's address may be announced to the network outside, and work from there.
  if (met_rules || !service->exists() || facts.knowledge.history.backend_answered(target.address) ||
      (request.end == Fate::End::dropped &&
       holds(std::array{node, journey.client_netns}, request.last().netns)))
    return std::nullopt;
  const std::string kind = link->kind.empty() ? "network card" : link->kind;
  return Finding{
      .confidence = Confidence::inferred,
      .explanation = fmt::format("{} for {} left {} through {}, a {} device, so it never met the node's "
                                 "rules that translate Services",
                                 facts.packet_name(), name_service(*service, target),
                                 facts.place(journey.client_netns), link->name, kind),
      .confirm = facts.command_in(journey.client_netns, "ip -d link show dev " + shell_quote(link->name)),
      .fix =
          "give the pod a second interface that leads to the node, and route the Service range through that; "
          "or give it a "
          "resolver that it can reach directly",
      .evidence = {{"link", {{"device", link->name}, {"type", kind}}}, service_evidence(target, *service)}};
}

}  // namespace

Cause service_bypassed() {
  return {.id = "service-bypassed",
          .rank = 150,
          .meaning =
              "The pod's device (macvlan, ipvlan or an SR-IOV function) takes its packets past the node's "
              "Service rules.",
          .names = "the device, its kind and the Service",
          .usual_fix =
              "Route the Service range through a veth to the node, or give the pod a resolver that it can "
              "reach directly.",
          .test = find_service_bypassed,
          .keeps_symptom = true};
}

}  // namespace dnstrace::causes
