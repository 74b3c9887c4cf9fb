// Every cause that dnstrace can name. Each stands in one place, with its test, its wording and its fix.
#pragma once

#include <span>

#include "analysis/causes/case.h"
#include "base/result.h"

namespace dnstrace {

struct CauseRule {
  std::string_view id;  // a contract
  // For `dnstrace explain` and the manual.
  std::string_view meaning;
  std::string_view names;
  std::string_view usual_fix;
  std::optional<Finding> (*test)(const Case& facts);
};

// In the order of testing: the first that fits is the verdict, so the first link of a chain of faults comes
// first.
std::span<const CauseRule* const> cause_catalogue();
// The error suggests near ones.
Result<const CauseRule*> cause_named(const std::string& id);
// With what is known of the Service, the translation and the route added to the cause's own evidence.
std::optional<Finding> find_cause(const Case& facts);

namespace causes {

extern const CauseRule kBadChecksum;
extern const CauseRule kBlackholeRoute;
extern const CauseRule kCniNotReady;
extern const CauseRule kConntrackFull;
extern const CauseRule kConntrackRace;
extern const CauseRule kFirewallPolicy;
extern const CauseRule kFirewallRule;
extern const CauseRule kForwardingLoop;
extern const CauseRule kForwardingOff;
extern const CauseRule kHairpinOff;
extern const CauseRule kKernelDrop;
extern const CauseRule kLinkDown;
extern const CauseRule kLostBetweenNodes;
extern const CauseRule kLostOutside;
extern const CauseRule kMissingPodRoute;
extern const CauseRule kNameNotFound;
extern const CauseRule kNeighbourFailed;
extern const CauseRule kNeighbourTableFull;
extern const CauseRule kNetworkPolicy;
extern const CauseRule kNoEndpoints;
extern const CauseRule kNoListener;
extern const CauseRule kNoRoute;
extern const CauseRule kNoServiceRule;
extern const CauseRule kNotMasqueraded;
extern const CauseRule kPolicyRoute;
extern const CauseRule kQueueDrop;
extern const CauseRule kRejectedOutside;
extern const CauseRule kReplyNotTranslated;
extern const CauseRule kRpFilter;
extern const CauseRule kServerError;
extern const CauseRule kServerSilent;
extern const CauseRule kSlowAnswer;
extern const CauseRule kSocketFull;
extern const CauseRule kStaleConntrack;
extern const CauseRule kStaleIpvs;
extern const CauseRule kTcDrop;
extern const CauseRule kTooBig;
extern const CauseRule kWrongMac;
extern const CauseRule kXdpDrop;

}  // namespace causes
}  // namespace dnstrace
