#include "analysis/causes/catalogue.h"

#include <fmt/core.h>

#include "analysis/causes/background.h"
#include "base/lists.h"

namespace dnstrace {

std::span<const CauseRule* const> cause_catalogue() {
  using namespace causes;
  static constexpr std::array kRules{&kForwardingLoop,  &kStaleConntrack,
                                     &kStaleIpvs,       &kNoEndpoints,
                                     &kLinkDown,        &kNoServiceRule,
                                     &kPolicyRoute,     &kNotMasqueraded,
                                     &kMissingPodRoute, &kCniNotReady,
                                     &kNetworkPolicy,   &kFirewallRule,
                                     &kFirewallPolicy,  &kConntrackFull,
                                     &kConntrackRace,   &kReplyNotTranslated,
                                     &kHairpinOff,      &kForwardingOff,
                                     &kRpFilter,        &kBlackholeRoute,
                                     &kNoRoute,         &kNeighbourTableFull,
                                     &kNeighbourFailed, &kWrongMac,
                                     &kXdpDrop,         &kTcDrop,
                                     &kQueueDrop,       &kBadChecksum,
                                     &kTooBig,          &kNoListener,
                                     &kSocketFull,      &kServerError,
                                     &kNameNotFound,    &kSlowAnswer,
                                     &kRejectedOutside, &kLostBetweenNodes,
                                     &kLostOutside,     &kServerSilent,
                                     &kKernelDrop};
  return kRules;
}

std::optional<Finding> find_cause(const Case& facts) {
  // Most exchanges are well, and no cause needs to look at those.
  const Journey& journey = facts.journey;
  const bool quick = journey.answered_at && *journey.answered_at - journey.start <= facts.settings.slow;
  if (facts.outcome == Outcome::answered && quick && !facts.server_reported_error() &&
      !facts.reply_has_wrong_source())
    return std::nullopt;

  for (const CauseRule* rule : cause_catalogue()) {
    if (std::optional<Finding> finding = rule->test(facts)) {
      finding->cause = rule->id;
      add_background(facts, finding->evidence);
      return finding;
    }
  }
  return std::nullopt;
}

Result<const CauseRule*> cause_named(const std::string& id) {
  std::string spelled = lower_case(trimmed(id));
  std::replace(spelled.begin(), spelled.end(), '_', '-');
  std::vector<std::string> near;
  for (const CauseRule* rule : cause_catalogue()) {
    if (rule->id == spelled) return rule;
    if (any_of(split(spelled, "-_ "),
               [&](std::string_view word) { return word.size() > 2 && contains(rule->id, word); }))
      near.emplace_back(rule->id);
  }
  return Error{
      fmt::format("'{}' is not a cause; {}", id,
                  near.empty() ? "'dnstrace explain' lists them" : "did you mean " + join(near, ", ") + "?")};
}

}  // namespace dnstrace
