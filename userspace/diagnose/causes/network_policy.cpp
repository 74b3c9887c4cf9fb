#include <fmt/core.h>

#include "dataplane/data_plane.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/deciding_rule.h"
#include "model/names.h"

namespace dnstrace::causes {
namespace {

RuleMeaning::Direction direction_of(const Case& facts, const RuleMeaning& meaning, const Hop& drop) {
  using enum RuleMeaning::Direction;
  if (meaning.direction != unknown) return meaning.direction;
  const auto is_named = [&](const Endpoint& end) {
    return !meaning.pod.empty() && facts.node.pod_at(end.address, drop.time) == meaning.pod;
  };
  if (is_named(drop.tuple.src)) return egress;
  if (is_named(drop.tuple.dst)) return ingress;
  const bool from_pod = facts.node.find_pod(drop.netns, drop.tuple.src.address, drop.time).has_value();
  const bool to_pod = facts.node.find_pod(drop.netns, drop.tuple.dst.address, drop.time).has_value();
  return from_pod == to_pod ? unknown : from_pod ? egress : ingress;
}

std::optional<Finding> find_network_policy(const Case& facts) {
  const DecidingRule* culprit = dropping_rule(facts, RuleMeaning::Purpose::network_policy);
  if (culprit == nullptr) return std::nullopt;
  const Hop& drop = facts.dropped()->last();
  using Direction = RuleMeaning::Direction;
  const Direction direction = direction_of(facts, culprit->meaning, drop);
  const bool known = direction != Direction::unknown;
  const std::string side = !known ? "" : direction == Direction::egress ? "egress" : "ingress";
  const Address& address = (direction == Direction::egress ? drop.tuple.src : drop.tuple.dst).address;
  std::string pod = known ? facts.node.pod_at(address, drop.time) : "";
  if (known && pod.empty()) pod = address.to_string();
  const std::vector<std::string> policies = policies_behind(culprit->hit(), facts.node, facts.journey.start);
  const std::string traffic = fmt::format("{} from {} to {}", name_of(facts.journey.protocol),
                                          drop.tuple.src.address.to_string(), drop.tuple.dst.to_string());

  Finding finding = culprit->finding(
      facts,
      fmt::format("{}{} {} {}: {}",
                  known ? fmt::format("the {} policy of pod {}", side, pod)
                        : "the network policy of one of the two pods",
                  policies.empty() ? "" : " (" + list_briefly(policies) + ")",
                  culprit->meaning.denies ? "denies" : "does not allow", traffic, culprit->account(facts)),
      facts.journey.kind == Kind::dns
          ? fmt::format("allow UDP and TCP port {} to the DNS pods in {} NetworkPolicy; a policy sees the "
                        "backend, not the Service's address",
                        facts.backend().port, direction == Direction::ingress ? "their own" : "the client's")
          : fmt::format("allow {} in that pod's NetworkPolicy", traffic));
  finding.evidence.push_back(
      {"policy", {{"pod", text_or_null(pod)}, {"direction", text_or_null(side)}, {"policies", policies}}});
  return finding;
}

}  // namespace

Cause network_policy() {
  return {.id = "network-policy",
          .rank = 1100,
          .meaning = "A rule in the network plugin's policy chains dropped the packet.",
          .names = "the pod, the direction, and the policies that were consulted",
          .usual_fix =
              "Allow UDP and TCP to the DNS pods' port in a NetworkPolicy. Policies see the backend's "
              "address, not the Service's.",
          .test = find_network_policy,
          .judges_untraced = true,
          .follows_rule_changes = true,
          .ignores_client_port = true,
          .culprit = Culprit::policy};
}

}  // namespace dnstrace::causes
