#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/background.h"
#include "diagnose/evidence/deciding_rule.h"

namespace dnstrace::causes {
namespace {

// Tries the same packet for an address that nobody has.
bool takes_any_address(const Case& facts, const Passage& passage, const DecidingRule& rule) {
  RuleQuery query =
      query_for(passage.entrance() != nullptr ? NetfilterHook::prerouting : NetfilterHook::output,
                facts.journey.protocol, passage.first().tuple);
  query.dst = Address::parse(query.ipv6 ? "100::53" : "192.0.0.253");
  query.nat = true;
  query.conntrack = Conntrack::fresh;
  if (const Hop* entrance = passage.entrance()) {
    const auto port = facts.link_at(*entrance);
    if (port) query.in_device = facts.bridge_of(*entrance, *port).value_or(*port).name;
  }
  return any_of(
      facts.node.walk_rules(rule.netns, query, facts.journey.start).matches, [&](const RuleMatch& match) {
        return match.certain && match.table.name == rule.table.name && match.rule.number == rule.rule.number;
      });
}

std::optional<Finding> find_intercepted(const Case& facts) {
  const Journey& journey = facts.journey;
  const bool is_only_slow =
      facts.outcome == Outcome::answered && !facts.server_reported_error() && !journey.name_must_exist;
  // A redirect that has worked is there on purpose, and it is its server that fails now.
  if (!journey.nat || is_only_slow ||
      facts.knowledge.history.was_served(journey.asked.dst.address, facts.backend().address))
    return std::nullopt;
  const Service& service = facts.service();
  if (holds(service.backends, facts.backend())) return std::nullopt;
  const auto rule = translating_rule(facts);
  const auto passage = facts.node_passage();
  // A redirect to a port of the namespace's own is for a proxy, and has causes of its own.
  if (!rule || !rule->rule.number || rule->rule.local_port != 0 || !passage ||
      passage->netns() != rule->netns)
    return std::nullopt;
  const Endpoint& target = journey.asked.dst;
  const auto links = facts.node.links(rule->netns, journey.start);
  const bool is_in_ipvs = service.balancer == Service::Balancer::ipvs;
  if (!is_in_ipvs &&
      (has_address(items(links), target.address) || !takes_any_address(facts, *passage, *rule)))
    return std::nullopt;
  Finding finding = rule->finding(
      facts,
      fmt::format("{} for {} was sent to {} instead, and {}: {} {} {}", facts.exchange_name(),
                  target.to_string(), facts.server_name(),
                  journey.answered_at                       ? "got no usable answer"
                  : facts.found_no_socket(*journey.request) ? "nothing listens there"
                                                            : "got no answer",
                  rule->describe(), facts.place(rule->netns),
                  is_in_ipvs ? "takes it before IPVS can" : "takes that port on every address"),
      "if that rule is for a host port, limit it to the node's own address; if it is meant to take these, "
      "repair the server that it leads to");
  finding.confidence = Confidence::inferred;
  return finding;
}

}  // namespace

Cause intercepted() {
  return {.id = "intercepted",
          .rank = 2950,
          .meaning =
              "A NAT rule that is not the Service's sent the packet to another server than the one that was "
              "asked, and that one failed it.",
          .names = "the rule, and the server that got the packet",
          .usual_fix = "Limit the rule to the addresses that it is for. A pod's host port can do this.",
          .test = find_intercepted,
          .follows_rule_changes = true,
          .keeps_symptom = true};
}

}  // namespace dnstrace::causes
