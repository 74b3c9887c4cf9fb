// For plugins that give each pod a chain, which jumps to a chain for each of its policies.
#pragma once

#include "dataplane/plugin.h"

namespace dnstrace {

struct PolicyChains {
  bool (*is_pod_chain)(std::string_view chain);
  // A chain of one policy's rules.
  bool (*is_policy_chain)(std::string_view chain);
  // Empty if the comment names none.
  std::string_view (*policy_named_in)(std::string_view comment);

  // A chain's name holds only a hash of a long name, so the policy's own is sought in comments.
  std::string name_of(const std::string& chain, const RuleHit& hit, NodeState& node, Time since) const;
  // Those that the packet went through for this pod, none of which allowed it.
  std::vector<std::string> consulted(const RuleHit& hit, NodeState& node, Time since) const;
};

inline bool is_policy_direction(std::string_view word) {
  return word == "egress" || word == "ingress";
}

}  // namespace dnstrace
