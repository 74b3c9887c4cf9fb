// Rules that dropped, not the packet, but another that it depends on. No hook follows those.
#pragma once

#include "diagnose/evidence/deciding_rule.h"

namespace dnstrace {

struct LostCompanion {
  DecidingRule rule;
  std::string effect;   // "the query was never sent"; empty if the packet is the exchange's own
  std::string packet;   // "the neighbour solicitation for fe80::1"
  std::string traffic;  // what to accept
  std::string_view symptom;
};

// Null unless a rule is certain to drop the ARP or neighbour discovery that the packet waited for, or an
// encrypted packet that it depended on.
const LostCompanion* lost_companion(const Case& facts);

}  // namespace dnstrace
