#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/deciding_rule.h"

namespace dnstrace::causes {
namespace {

// The rule that keeps the other direction's packets from conntrack.
std::optional<DecidingRule> untracking_rule(const Case& facts, const Hop& drop) {
  for (const NetfilterHook hook : {NetfilterHook::output, NetfilterHook::prerouting}) {
    RuleQuery query = query_for(hook, facts.journey.protocol, drop.tuple.reversed());
    query.with_diversions = true;
    for (const RuleMatch& match : facts.node.walk_rules(drop.netns, query, drop.time).matches) {
      if (match.action == RuleMatch::Action::notrack && match.certain)
        return inferred_rule(drop.netns, match, "notrack");
    }
  }
  return std::nullopt;
}

bool request_passed_by(const Case& facts, const Hop& drop) {
  const auto& request = facts.journey.request;
  return drop.leg == Leg::reply && request && request->end == Fate::End::delivered &&
         !any_of(request->path, [&](const Hop& hop) { return hop.netns == drop.netns; });
}

std::optional<Finding> find_conntrack_invalid(const Case& facts) {
  const DecidingRule* culprit = dropping_rule(facts, RuleMeaning::Purpose::invalid_packet);
  if (culprit == nullptr || culprit->tracked || !culprit->rule.matches_invalid) return std::nullopt;
  const Hop& drop = facts.dropped()->last();
  Finding finding = culprit->finding(
      facts, fmt::format("{}, because conntrack found it invalid", culprit->account(facts)),
      "look for a conntrack entry that was deleted or timed out, or for a way back that passes this node by; "
      "net.netfilter.nf_conntrack_log_invalid makes the kernel log why");
  if (const auto untracking = untracking_rule(facts, drop)) {
    finding.explanation +=
        fmt::format(": it never sees the other direction, which {} leaves untracked", untracking->describe());
    finding.fix =
        "leave both directions untracked or neither: look for a rule in the raw table that accepts this "
        "direction ahead of its NOTRACK";
    finding.evidence.push_back(untracking->evidence());
  } else if (request_passed_by(facts, drop)) {
    finding.explanation += ": the request did not pass through there";
    finding.fix =
        "make routing symmetric, or masquerade this traffic so that replies return the way they came";
  }
  return finding;
}

}  // namespace

Cause conntrack_invalid() {
  return {.id = "conntrack-invalid",
          .rank = 1150,
          .meaning =
              "A rule dropped the packet because conntrack found it invalid, most often since conntrack did "
              "not see the other direction.",
          .names = "the rule, and why the packet was invalid where that can be told",
          .usual_fix =
              "Have conntrack see both directions of the flow, or neither. Accepting invalid packets only "
              "hides the fault.",
          .test = find_conntrack_invalid,
          .follows_rule_changes = true,
          .keeps_symptom = true};
}

}  // namespace dnstrace::causes
