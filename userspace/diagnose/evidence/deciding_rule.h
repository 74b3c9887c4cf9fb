// Works out which netfilter rule dropped or translated a packet.
#pragma once

#include "dataplane/data_plane.h"
#include "diagnose/case.h"

namespace dnstrace {

struct DecidingRule {
  NetnsId netns = 0;
  Table table;
  Rule rule;  // without a number for a policy, and if only the chain is known
  bool is_policy = false;
  Confidence confidence = Confidence::observed;
  std::vector<std::string> chains;  // those that the packet went through
  std::string_view verdict;         // "drop", "reject", "policy", "dnat", "queue", "notrack"

  // These two are set for a rule that dropped.
  bool tracked = true;
  RuleMeaning meaning;

  RuleHit hit() const { return {netns, table, rule, chains, verdict, tracked}; }
  // "rule handle 12 ("comment") of chain X in table ip filter"
  std::string describe() const;
  // "the query was dropped on the node by rule ..."
  std::string account(const Case& facts) const;
  // With this rule as its evidence, and the command that lists it. A plugin's own fix replaces `fix`.
  Finding finding(const Case& facts, std::string explanation, std::string fix) const;
  std::string listing_command(const Case& facts) const;
  Evidence evidence() const;
};

// For a rule that no hook saw at work, and that a walk of the ruleset found.
DecidingRule inferred_rule(NetnsId netns, const RuleMatch& match, std::string_view verdict);
// For trying a packet on the rules of one hook.
RuleQuery query_for(NetfilterHook hook, Protocol protocol, const Tuple& tuple);

// Null if no rule or policy dropped the packet, or if there is no telling which.
const DecidingRule* dropping_rule(const Case& facts);
// The same, only if that is what the rule is there for.
const DecidingRule* dropping_rule(const Case& facts, RuleMeaning::Purpose purpose);
// The rule that chose the backend, for a request that made a new conntrack entry.
std::optional<DecidingRule> translating_rule(const Case& facts);
// The rule that redirected the request to a port of the namespace where it ended.
std::optional<DecidingRule> redirecting_rule(const Case& facts);

}  // namespace dnstrace
