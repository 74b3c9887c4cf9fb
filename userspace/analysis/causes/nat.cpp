// A translation that the path needs was missing, or could not work.
#include <fmt/core.h>

#include "analysis/causes/astray.h"
#include "analysis/causes/background.h"
#include "analysis/causes/catalogue.h"
#include "base/lists.h"

namespace dnstrace::causes {
namespace {

std::optional<Link> bridge_of(const Case& facts, const Hop& hop, const Link& port) {
  const auto links = facts.node.links(hop.netns, hop.time);
  const Link* master = find_link(items(links), port.master);
  return master != nullptr && master->kind == "bridge" ? std::optional(*master) : std::nullopt;
}

std::optional<Finding> reply_not_translated(const Case& facts) {
  if (!facts.reply_has_wrong_source()) return std::nullopt;
  const Journey& journey = facts.journey;
  const Endpoint& source = journey.reply->last().tuple.src;
  Finding finding{.explanation =
                      fmt::format("{} came from {}, but the client asked {} and will not take it",
                                  facts.packet_name(), source.to_string(), journey.asked.dst.to_string())};
  const auto translator = facts.node_passage();
  const NetnsId node = translator ? translator->netns() : journey.client_netns;
  for (const Passage& passage : passages_of(*journey.reply)) {
    const Hop* entrance = passage.entrance();
    if (passage.netns() != node || entrance == nullptr || passage.has(Step::forward)) continue;
    const auto port = facts.link_at(passage.first());
    const auto bridge = port ? bridge_of(facts, *entrance, *port) : std::nullopt;
    const std::string path = source.address.is_ipv6() ? "net/bridge/bridge-nf-call-ip6tables"
                                                      : "net/bridge/bridge-nf-call-iptables";
    const auto value = facts.node.sysctl(node, path, entrance->time);
    if (!bridge || value == 1) continue;
    finding.explanation += fmt::format(": it crossed bridge {} without reverse NAT, because {}", bridge->name,
                                       value ? sysctl_name(path) + " is 0" : "br_netfilter is not loaded");
    finding.confirm = facts.command_in(node, "sysctl " + sysctl_name(path));
    finding.fix = fmt::format("load br_netfilter, set {}=1, and make both persistent", sysctl_name(path));
    finding.evidence = {sysctl_evidence(path, value), {"link", {{"device", bridge->name}}}};
    return finding;
  }
  finding.explanation +=
      ": it missed reverse NAT, so its conntrack entry was deleted meanwhile or the reply took another way";
  finding.confirm = facts.command_in(
      node, fmt::format("conntrack -L {}--orig-dst {}", source.address.is_ipv6() ? "-f ipv6 " : "",
                        journey.asked.dst.address.to_string()));
  finding.fix =
      "if a DNS pod was just replaced, lengthen CoreDNS's lameduck; otherwise masquerade this traffic, so "
      "that replies return the way they came";
  return finding;
}

std::optional<Finding> hairpin_off(const Case& facts) {
  const Journey& journey = facts.journey;
  if (facts.outcome != Outcome::dropped || !journey.request || journey.reply || journey.request->filter)
    return std::nullopt;
  const auto passage = facts.node_passage();
  if (!passage || !facts.translated() || facts.backend().address != journey.asked.src.address)
    return std::nullopt;
  if (passage->netns() != journey.request->last().netns || passage->has(Step::forward)) return std::nullopt;
  const auto port = facts.link_at(passage->first());
  const auto bridge = port ? bridge_of(facts, passage->first(), *port) : std::nullopt;
  if (!bridge || port->hairpin != false) return std::nullopt;
  return Finding{
      .confidence = facts.dropped() != nullptr ? Confidence::observed : Confidence::inferred,
      .explanation = fmt::format("the Service chose the caller itself, {}, and bridge {} does not send a "
                                 "frame back out of port {}, whose hairpin mode is off",
                                 facts.backend().to_string(), bridge->name, port->name),
      .confirm = facts.command_in(passage->netns(), "bridge -d link show dev " + shell_quote(port->name)),
      .fix = "set hairpinMode to true in the CNI configuration, and recreate the pod",
      .evidence = {{"link", {{"device", port->name}, {"bridge", bridge->name}, {"hairpin", "off"}}}}};
}

// kube-proxy's own rule takes only marked packets, and says nothing about pods' outgoing traffic.
bool masquerades(const Case& facts, const Hop& exit, const Address& source) {
  const RuleQuery query{
      .hook = NetfilterHook::postrouting, .ipv6 = source.is_ipv6(), .nat = true, .src = source, .mark = 0};
  return any_of(facts.node.walk_rules(exit.netns, query, exit.time).matches, [](const RuleMatch& match) {
    return match.action == RuleMatch::Action::snat && !holds(match.chains, "KUBE-POSTROUTING") &&
           match.table.name != "kube-proxy";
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

bool is_upstream_query(const Case& facts, const Turn& turn) {
  const Journey& journey = facts.journey;
  const Endpoint& target = journey.asked.dst;
  if (facts.node.find_pod(turn.exit.netns, target.address, journey.start) ||
      is_dns_backend(facts, turn.exit.netns, target))
    return false;
  // On a cloud's own network, pods' addresses are as good as the node's.
  if (target.address.is_link_local() ||
      facts.link_at(turn.exit).value_or(Link()).is_on_link(journey.asked.src.address))
    return false;
  return !looks_like_pod(facts, turn, target.address) || asks_outside_resolver(facts, turn);
}

std::optional<Finding> not_masqueraded(const Case& facts) {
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
  for (const Turn& turn : doubtful_turns(facts, *journey.request, true)) {
    const bool to_network =
        turn.route.is_default() || (turn.route.route && turn.route.gateway.is_unspecified());
    if (turn.exit.netns != passage->netns() || !to_network || passage->last().step != Step::transmit)
      continue;
    if (!facts.node.find_pod(passage->netns(), source, journey.start) || !is_upstream_query(facts, turn))
      continue;
    const bool has_rule = masquerades_pods(facts, turn.exit);
    if (!has_rule && !facts.knowledge.history.was_masqueraded(journey.asked.dst.address)) continue;
    return Finding{
        .confidence = Confidence::inferred,
        .explanation = fmt::format(
            "{} left on {} for {} (route \"{}\") with the pod's own address {}, though {}; the answer may "
            "have no way back",
            facts.packet_name(), turn.exit.device.view(), journey.asked.dst.to_string(), turn.route.words,
            source.to_string(),
            has_rule ? "this node masquerades other traffic" : "earlier queries to it were masqueraded"),
        .confirm = facts.command_in(
            passage->netns(), fmt::format("conntrack -L {}--orig-src {}", source.is_ipv6() ? "-f ipv6 " : "",
                                          source.to_string())),
        .fix = fmt::format(
            "turn on outgoing NAT for this pod's pool, and check that no pool or exemption covers {}",
            journey.asked.dst.address.to_string()),
        .evidence = {turn.route.evidence(), conntrack_evidence(facts, facts.used_old_entry(*passage))}};
  }
  return std::nullopt;
}

}  // namespace

const CauseRule kReplyNotTranslated{
    "reply-not-translated",
    "The reply missed reverse NAT, so it came from the backend's address and the client did not take it.",
    "the bridge and the sysctl", "Load br_netfilter and set net.bridge.bridge-nf-call-iptables=1.",
    reply_not_translated};

const CauseRule kHairpinOff{"hairpin-off",
                            "The Service chose the caller itself, and the bridge refused to send the frame "
                            "back out of the port that it came in on.",
                            "the port", "Set hairpinMode in the CNI configuration.", hairpin_off};

const CauseRule kNotMasqueraded{
    "not-masqueraded",
    "An unanswered upstream query left with a pod's address, on a node that masquerades other traffic.",
    "the source and the route",
    "Turn on outgoing NAT for the pool, and use a pool that does not overlap the resolver's network.",
    not_masqueraded};

}  // namespace dnstrace::causes
