#include <fmt/core.h>

#include <cerrno>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/encryption.h"
#include "diagnose/evidence/neighbours.h"
#include "diagnose/evidence/wrong_turns.h"

namespace dnstrace::causes {
namespace {

Finding blame_missing(const Case& facts, NetnsId netns, const Address& address, const std::string& rule,
                      std::string explanation, std::string_view fix) {
  return {.confidence = Confidence::inferred,
          .explanation = std::move(explanation),
          .confirm = facts.command_in(netns, fmt::format("ip {}rule show", family_option(address))),
          .fix = fmt::format("{}; systemd-networkd removes rules that it did not write, unless "
                             "ManageForeignRoutingPolicyRules=no",
                             fix),
          .evidence = {{"ip-rule", {{"missing", rule}, {"netns", netns}}}}};
}

std::optional<Finding> blame_unused_table(const Case& facts, NetnsId netns, const Address& address,
                                          uint32_t table, Time time, const std::string& effect) {
  std::vector<PolicyRule> rules = items(facts.node.policy_rules(netns, time));
  std::erase_if(rules, [&](const PolicyRule& rule) { return rule.ipv6 != address.is_ipv6(); });
  // A kernel without policy routing lists no rules.
  if (rules.empty() || any_of(rules, [&](const PolicyRule& rule) { return rule.table == table; }))
    return std::nullopt;
  const std::string rule = "from all lookup " + table_name(table);
  return blame_missing(facts, netns, address, rule,
                       fmt::format("{}: no ip rule {} looks up table {}, which has the route to {}", effect,
                                   facts.place(netns), table_name(table), address.to_string()),
                       fmt::format("run 'ip {}rule add {} priority {}'", family_option(address), rule,
                                   table == kLocalTable ? 100 : 32766));
}

std::optional<Finding> without_main_table(const Case& facts) {
  const auto failure = routing_failure(facts);
  if (!failure || failure->error != ENETUNREACH) return std::nullopt;
  const RouteQuestion& question = failure->question;
  const Address& address = question.tuple.dst.address;
  const auto routes = facts.node.routes(question.netns, question.time);
  if (covering_routes(items(routes), kMainTable, address).empty()) return std::nullopt;
  return blame_unused_table(facts, question.netns, address, kMainTable, question.time, failure->effect);
}

// Without the local table, a namespace forwards what is for its own addresses, and answers no ARP for them.
std::optional<Finding> without_local_table(const Case& facts, const Fate& fate) {
  const Hop& last = fate.last();
  const Hop* held = unresolved_neighbour(facts);
  if (const auto holder = held != nullptr ? holder_on_link(facts, *held) : std::nullopt) {
    return blame_unused_table(
        facts, holder->netns, held->via, kLocalTable, last.time,
        fmt::format("{} was never sent, as its next hop did not answer", facts.packet_name()));
  }
  if (!passages_of(fate).back().has(Step::forward)) return std::nullopt;
  const Address& address = addressee_of(last);
  const auto links = facts.node.links(last.netns, last.time);
  if (!has_address(items(links), address)) return std::nullopt;
  return blame_unused_table(facts, last.netns, address, kLocalTable, last.time,
                            fmt::format("{} was not taken in", facts.packet_name()));
}

// Cloud plugins write a rule for each pod, and another if its address belongs to a second interface.
std::optional<Finding> without_rules_of_its_own(const Case& facts) {
  const Journey& journey = facts.journey;
  const auto passage =
      facts.outcome == Outcome::left_node && !journey.reply ? facts.node_passage() : std::nullopt;
  if (!passage) return std::nullopt;
  const Address& pod = journey.asked.src.address;
  const auto rules = facts.node.policy_rules(passage->netns(), journey.start);
  const auto rule_for = [&](const Address& address, std::optional<Prefix> PolicyRule::*end) {
    return first_of(items(rules), [&](const PolicyRule& rule) {
      return rule.*end && (rule.*end)->is_host() && (rule.*end)->address == address;
    });
  };
  if (rule_for(pod, &PolicyRule::dst) != nullptr || rule_for(pod, &PolicyRule::src) != nullptr)
    return std::nullopt;
  std::vector<Address> others = facts.node.pod_addresses(passage->netns(), journey.start);
  if (std::erase(others, pod) == 0) return std::nullopt;
  std::erase_if(others, [&](const Address& other) { return other.is_ipv6() != pod.is_ipv6(); });
  size_t with_rules = 0;
  const PolicyRule* example = nullptr;
  for (const Address& other : others) {
    with_rules += rule_for(other, &PolicyRule::dst) != nullptr ? 1 : 0;
    if (example == nullptr) example = rule_for(other, &PolicyRule::src);
  }
  // A few pods may have rules for reasons of their own.
  if (example == nullptr || with_rules < 2 || with_rules * 3 < others.size() * 2) return std::nullopt;
  const std::vector<RoutedExit> exits = suspect_exits(facts, *journey.request, true);
  const RoutedExit* way =
      first_of(exits, [&](const RoutedExit& each) { return each.exit.netns == passage->netns(); });
  if (way == nullptr || way->route.is_by_policy() || way->exit.tuple.src.address != pod) return std::nullopt;
  return blame_missing(facts, passage->netns(), pod, "from " + pod.to_string(),
                       fmt::format("{} left on {} by the main table, and got no answer; {} of the node's {} "
                                   "other pods have ip rules of their own, such as \"{}\", and {} has none",
                                   facts.packet_name(), way->exit.device.view(), with_rules, others.size(),
                                   describe(*example), pod.to_string()),
                       "recreate the pod, so that the network plugin writes its rules again");
}

std::optional<Finding> find_missing_ip_rule(const Case& facts) {
  const Fate* fate = facts.last_fate();
  if (!facts.got_no_answer() || (fate != nullptr && fate->filter)) return std::nullopt;
  if (auto finding = without_main_table(facts)) return finding;
  if (fate == nullptr || fate->end == Fate::End::delivered) return std::nullopt;
  if (auto finding = without_local_table(facts, *fate)) return finding;
  return without_rules_of_its_own(facts);
}

}  // namespace

Cause missing_ip_rule() {
  return {.id = "missing-ip-rule",
          .rank = 480,
          .meaning =
              "An ip rule is gone: the one that looks up the local or the main table, or those that the "
              "network plugin writes for each pod.",
          .names = "the rule and its namespace",
          .usual_fix =
              "Put the rule back, and keep systemd-networkd from removing it with "
              "ManageForeignRoutingPolicyRules=no.",
          .test = find_missing_ip_rule,
          .keeps_symptom = true};
}

}  // namespace dnstrace::causes
