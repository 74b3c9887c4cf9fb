// Adds the rule itself to a path that the kernel has reported. That cannot wait for the verdict, since the
// rule may be rewritten by then.
#pragma once

#include "model/node_state.h"

namespace dnstrace {

inline RulePath with_rule(RulePath path, NodeState& node) {
  if (path.table.engine != Engine::nft) return path;
  path.rule = node.find_rule(path);
  if (path.guessed_layout)
    path.guessed_layout = !path.rule && !node.has_chain(path.netns, path.table, path.chains.at(0));
  return path;
}

}  // namespace dnstrace
