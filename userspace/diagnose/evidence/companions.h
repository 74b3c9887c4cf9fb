// Rules that dropped, not the packet, but another that it depends on. No hook follows those.
#pragma once

#include "diagnose/evidence/deciding_rule.h"

namespace dnstrace {

struct LostCompanion {
  DecidingRule rule;
  std::string effect;   // "the query was never sent"
  std::string packet;   // "the neighbour solicitation for fe80::1"
  std::string traffic;  // what to accept
  std::string_view symptom;
};

// Null unless a rule is certain to drop the neighbour discovery that the packet waited for, or the encrypted
// packet that carried it.
const LostCompanion* lost_companion(const Case& facts);

}  // namespace dnstrace
