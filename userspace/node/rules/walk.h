// Tries a packet on a ruleset, without the kernel. A condition that is not understood may go either way.
#pragma once

#include "node/rules/parsed_rule.h"

namespace dnstrace {

// Adds every rule that may decide the packet, from that chain down. A legacy chain's policy is its last rule;
// an nft chain's is `policy_drops`.
void walk_chain(RuleSource& source, const Table& table, const std::string& chain, const RuleQuery& query,
                RuleWalk& walk, bool policy_drops = false);

}  // namespace dnstrace
