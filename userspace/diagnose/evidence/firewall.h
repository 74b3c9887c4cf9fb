// Words for a drop by a netfilter rule or policy that is no part of a network plugin's work.
#pragma once

#include "diagnose/case.h"

namespace dnstrace {

// With `policy`, only if a chain's policy dropped it; without, only if a rule did.
std::optional<Finding> blame_firewall(const Case& facts, bool policy);

}  // namespace dnstrace
