#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/deciding_rule.h"
#include "diagnose/evidence/sockets.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_sidecar_not_ready(const Case& facts) {
  const Fate* fate = facts.dropped();
  if (fate == nullptr || facts.journey.reply) return std::nullopt;
  std::optional<DecidingRule> culprit = facts.found_no_socket(*fate) ? redirecting_rule(facts) : std::nullopt;
  // TPROXY drops what it finds no socket for.
  if (const DecidingRule* dropper = dropping_rule(facts); dropper != nullptr && dropper->rule.is_tproxy)
    culprit = *dropper;
  const RuleMeaning meaning = culprit ? meaning_of(culprit->hit()) : RuleMeaning();
  if (!culprit || meaning.purpose != RuleMeaning::Purpose::mesh_redirect) return std::nullopt;
  const uint16_t port = culprit->rule.local_port;
  Finding finding = culprit->finding(
      facts,
      fmt::format("{} was redirected to {}'s proxy {} by {}, and nothing takes it on {} port {}",
                  facts.packet_name(), meaning.owner, facts.place(culprit->netns), culprit->describe(),
                  name_of(facts.journey.protocol), port),
      fmt::format(
          "if the pod is starting, have {} start its proxy before the application and its init containers; "
          "otherwise read the proxy's log",
          meaning.owner));
  finding.confirm = list_sockets(facts, culprit->netns);
  finding.evidence.push_back({"mesh", {{"name", std::string(meaning.owner)}, {"port", port}}});
  return finding;
}

}  // namespace

Cause sidecar_not_ready() {
  return {
      .id = "sidecar-not-ready",
      .rank = 950,
      .meaning = "A service mesh's rule redirected the packet to a proxy that is not listening.",
      .names = "the rule, the port and the mesh",
      .usual_fix = "Start the mesh's proxy before the application, and read its log if it does not come up.",
      .test = find_sidecar_not_ready,
      .follows_rule_changes = true,
      .keeps_symptom = true};
}

}  // namespace dnstrace::causes
