#include <fmt/core.h>

#include "base/lists.h"
#include "dataplane/data_plane.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/background.h"
#include "diagnose/evidence/wrong_turns.h"

namespace dnstrace::causes {
namespace {

// The Service proxy's own rule takes only marked packets, and says nothing about pods' outgoing traffic.
bool masquerades(const Case& facts, const Hop& exit, const Address& source) {
  const RuleQuery query{
      .hook = NetfilterHook::postrouting, .ipv6 = source.is_ipv6(), .nat = true, .src = source, .mark = 0};
  return any_of(facts.node.walk_rules(exit.netns, query, exit.time).matches, [&](const RuleMatch& match) {
    return match.action == RuleMatch::Action::snat &&
           meaning_of({exit.netns, match.table, match.rule, match.chains, "snat"}).purpose !=
               RuleMeaning::Purpose::service_masquerade;
  });
}

// Docker's rule for its own bridge does not count. The client comes first, since only its destination may be
// exempt.
bool masquerades_pods(const Case& facts, const Hop& exit) {
  constexpr size_t kMostTried = 8;
  const Address& client = exit.tuple.src.address;
  std::vector<Address> pods = facts.node.pod_addresses(exit.netns, exit.time);
  std::erase_if(pods, [&](const Address& pod) { return pod.is_ipv6() != client.is_ipv6(); });
  pods.insert(pods.begin(), client);
  pods.resize(std::min(pods.size(), kMostTried));
  return any_of(pods, [&](const Address& pod) { return masquerades(facts, exit, pod); });
}

bool is_upstream_query(const Case& facts, const RoutedExit& way) {
  const Journey& journey = facts.journey;
  const Endpoint& target = journey.asked.dst;
  if (facts.node.find_pod(way.exit.netns, target.address, journey.start) ||
      is_dns_backend(facts, way.exit.netns, target))
    return false;
  // On a cloud's own network, pods' addresses are as good as the node's.
  if (target.address.is_link_local() ||
      facts.link_at(way.exit).value_or(Link()).is_on_link(journey.asked.src.address))
    return false;
  return !looks_like_pod(facts, way, target.address) || asks_outside_resolver(facts, way);
}

std::optional<Finding> find_not_masqueraded(const Case& facts) {
  const Journey& journey = facts.journey;
  if (journey.kind != Kind::dns || !journey.request || facts.translated()) return std::nullopt;
  const auto passage = facts.node_passage();
  const Address& source = journey.asked.src.address;
  if (!passage || passage->last().tuple.src.address != source || passage->last().tunnel != Tunnel::none)
    return std::nullopt;
  // A reply that found its way back to the node shows that the address is good enough.
  if (journey.reply &&
      any_of(journey.reply->path, [&](const Hop& hop) { return hop.netns == passage->netns(); }))
    return std::nullopt;
  for (const RoutedExit& way : suspect_exits(facts, *journey.request, true)) {
    const bool to_network = way.route.is_default() || (way.route.route && way.route.gateway.is_unspecified());
    if (way.exit.netns != passage->netns() || !to_network || passage->last().step != Step::transmit) continue;
    if (!facts.node.find_pod(passage->netns(), source, journey.start) || !is_upstream_query(facts, way))
      continue;
    const bool has_rule = masquerades_pods(facts, way.exit);
    if (!has_rule && !facts.knowledge.history.was_masqueraded(journey.asked.dst.address)) continue;
    return Finding{
        .confidence = Confidence::inferred,
        .explanation = fmt::format(
            "{} left on {} for {} (route \"{}\") with the pod's own address {}, though {}; the answer may "
            "have no way back",
            facts.packet_name(), way.exit.device.view(), journey.asked.dst.to_string(), way.route.words,
            source.to_string(),
            has_rule ? "this node masquerades other traffic" : "earlier queries to it were masqueraded"),
        .confirm = facts.command_in(
            passage->netns(), fmt::format("conntrack -L {}--orig-src {}", source.is_ipv6() ? "-f ipv6 " : "",
                                          source.to_string())),
        .fix = fmt::format(
            "turn on outgoing NAT for this pod's pool, and check that no pool or exemption covers {}",
            journey.asked.dst.address.to_string()),
        .evidence = {way.route.evidence(), conntrack_evidence(facts, facts.used_old_entry(*passage))}};
  }
  return std::nullopt;
}

}  // namespace

Cause not_masqueraded() {
  return {
      .id = "not-masqueraded",
      .rank = 800,
      .meaning =
          "An unanswered upstream query left with a pod's address, on a node that masquerades other traffic.",
      .names = "the source and the route",
      .usual_fix =
          "Turn on outgoing NAT for the pool, and use a pool that does not overlap the resolver's "
          "network.",
      .test = find_not_masqueraded,
      .follows_rule_changes = true,
      .culprit = Culprit::node};
}

}  // namespace dnstrace::causes
