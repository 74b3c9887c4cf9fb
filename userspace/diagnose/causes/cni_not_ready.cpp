#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/deciding_rule.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_cni_not_ready(const Case& facts) {
  const DecidingRule* culprit = dropping_rule(facts, RuleMeaning::Purpose::pod_not_programmed);
  if (culprit == nullptr) return std::nullopt;
  const RuleMeaning& meaning = culprit->meaning;
  const std::string fix = "if it lasts, read the network plugin's log on this node";
  if (meaning.direction == RuleMeaning::Direction::unknown) {
    return culprit->finding(
        facts,
        fmt::format(
            "{} has not programmed the policies of one of the two pods yet, and denies by default: {}",
            meaning.owner, culprit->account(facts)),
        fix);
  }
  const Passage passage = passages_of(*facts.dropped()).back();
  const Hop* on_pod_link =
      meaning.direction == RuleMeaning::Direction::ingress ? passage.routing() : passage.entrance();
  const Hop& hop = on_pod_link != nullptr ? *on_pod_link : passage.last();
  const std::string device(hop.device.view());
  const auto link = facts.link_at(hop);
  Finding finding = culprit->finding(
      facts,
      fmt::format("{} has not programmed interface {}{} yet: {}", meaning.owner, device,
                  link && link->age ? fmt::format(", which is {} old,", format_duration(*link->age)) : "",
                  culprit->account(facts)),
      fix);
  finding.evidence.push_back({"link", {{"device", device}}});
  return finding;
}

}  // namespace

Cause cni_not_ready() {
  return {.id = "cni-not-ready",
          .rank = 1000,
          .meaning = "The network plugin drops the traffic of a pod that it has not programmed yet.",
          .names = "the device and the rule",
          .usual_fix =
              "Check the plugin's agent on this node, and make the CNI wait for policy before a pod starts.",
          .test = find_cni_not_ready,
          .judges_untraced = true,
          .follows_rule_changes = true};
}

}  // namespace dnstrace::causes
