#pragma once

#include "model/rules.h"

namespace dnstrace {

// Whether the rule is one by which Calico or kube-router enforces a NetworkPolicy. `tracked` says that
// conntrack took the packet for valid.
bool enforces_policy(const Rule& rule, bool tracked);

}  // namespace dnstrace
