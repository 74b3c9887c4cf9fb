// What a file in diagnose/causes defines. See docs/extending.md.
#pragma once

#include "diagnose/case.h"

namespace dnstrace {

// What is to blame for a cause's failures. Those with the same culprit make one incident.
enum class Culprit : uint8_t {
  first_evidence,  // the rule, route, device or entry that the finding's first piece of evidence names
  service,
  policy,
  server,
  next_hop,
  node,       // a setting or a limit of the whole node
  drop_site,  // nothing better is known than where the kernel dropped it
};

struct Cause {
  std::string_view id;  // a contract: it never changes once released
  // Causes are tested from the lowest rank up, and the first that fits is the verdict. So a fault ranks
  // before the ones that it leads to.
  int rank = 0;
  // For `dnstrace explain` and the manual.
  std::string_view meaning;
  std::string_view names;
  std::string_view usual_fix;
  std::optional<Finding> (*test)(const Case& facts) = nullptr;
  // Whether its test also holds for a check that was not traced, whose path is predicted or unknown.
  bool judges_untraced = false;
  // Whether its test also holds on standby, where only the sockets and any drop are seen.
  bool judges_standby = false;
  // Which node changes are shown with it, besides those on the failure's own path.
  bool follows_rule_changes = false;
  bool follows_restarts = false;
  // Set for each cause that is newer than release 0.1. Its findings keep the id that an older cause gives as
  // their symptom, so that scripts which know only that id go on working.
  bool keeps_symptom = false;
  // Set if its finding for a rule's drop says nothing of the client's port, but in conntrack evidence. The
  // like drops of an outage then share one.
  bool ignores_client_port = false;
  Culprit culprit = Culprit::first_evidence;
};

}  // namespace dnstrace
