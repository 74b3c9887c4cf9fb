#include "dataplane/policy_chains.h"

#include "base/text.h"

namespace dnstrace {

// A policy that allows nothing has no rules, and then only the jump to it names it.
std::string PolicyChains::name_of(const std::string& chain, const RuleHit& hit, NodeState& node,
                                  Time since) const {
  for (const std::string& holder : {chain, hit.rule.chain}) {
    for (const Rule& rule : node.rules_of(hit.netns, hit.table, holder, since)) {
      if (holder != chain && rule.jumps_to != chain) continue;
      for (const std::string_view comment : split(rule.comment, ";")) {
        if (const std::string_view name = policy_named_in(comment); !name.empty()) return std::string(name);
      }
    }
  }
  return chain;
}

std::vector<std::string> PolicyChains::consulted(const RuleHit& hit, NodeState& node, Time since) const {
  std::vector<std::string> names;
  for (auto chain = hit.chains.rbegin(); chain != hit.chains.rend() && !is_pod_chain(*chain); ++chain) {
    if (is_policy_chain(*chain)) add_once(names, name_of(*chain, hit, node, since));
  }
  std::reverse(names.begin(), names.end());
  return names;
}

}  // namespace dnstrace
