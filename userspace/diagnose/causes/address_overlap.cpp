#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/deciding_rule.h"
#include "diagnose/evidence/neighbours.h"
#include "diagnose/evidence/route_choice.h"

namespace dnstrace::causes {
namespace {

// Whether a resolv.conf names the address, and not as the cluster's DNS.
bool is_outside_resolver(const Case& facts) {
  const Journey& journey = facts.journey;
  if (journey.kind != Kind::dns || facts.translated()) return false;
  const ResolverRole role =
      facts.node.resolver_role(journey.client_netns, journey.process.pid, journey.asked.dst.address);
  return role.of_node && !role.of_cluster && !role.of_kubelet;
}

Evidence overlap_evidence(const std::string& range, const std::string& owner, const Address& server) {
  return {"overlap", {{"range", text_or_null(range)}, {"owner", owner}, {"server", server.to_string()}}};
}

std::optional<Finding> covered_by_bridge(const Case& facts, const Fate& request) {
  const Passage passage = passages_of(request).back();
  const Hop* routed = passage.routing();
  const auto bridge =
      routed != nullptr && routed->via.is_unspecified() ? facts.link_at(*routed) : std::nullopt;
  const Address server = facts.backend().address;
  if (!bridge || bridge->kind != "bridge" || (bridge->carrier && unresolved_neighbour(facts) == nullptr))
    return std::nullopt;
  const auto links = facts.node.links(routed->netns, routed->time);
  const auto routes = facts.node.routes(routed->netns, routed->time);
  const std::vector<const Route*> covering = covering_routes(items(routes), kMainTable, server);
  const auto leads_to_bridge = [&](const Route* route) {
    return any_of(route->next_hops, [&](const Route::NextHop& hop) { return hop.device == bridge->ifindex; });
  };
  // A bridge with a card, or with a route to a gateway, does lead elsewhere.
  if (covering.size() < 2 || !leads_to_bridge(covering[0]) || leads_to_bridge(covering[1]) ||
      covering[1]->type != Route::Type::unicast ||
      any_of(items(links),
             [&](const Link& port) { return port.master == bridge->ifindex && !port.is_pair(); }) ||
      facts.node.find_pod(routed->netns, server, routed->time))
    return std::nullopt;
  // A pod that has gone leaves its address on its own bridge, with only the default route behind it.
  const bool hides_pod_route =
      facts.translated() && covering[1]->prefix.length != 0 &&
      !any_of(items(links), [&](const Link& port) { return port.master == bridge->ifindex; });
  if (!hides_pod_route && !is_outside_resolver(facts)) return std::nullopt;
  const std::string range = covering[0]->prefix.to_string();
  return Finding{.confidence = Confidence::inferred,
                 .explanation = fmt::format("{} was routed to bridge {} {}, whose subnet {} covers {} {}; "
                                            "nothing on that bridge has the address, "
                                            "and the subnet hides route \"{}\"",
                                            facts.packet_name(), bridge->name, facts.place(routed->netns),
                                            range, hides_pod_route ? "the backend" : "the node's resolver",
                                            server.to_string(), describe(*covering[1], items(links))),
                 .confirm = show_routes_to(facts, routed->netns, server),
                 .fix = fmt::format("unless {} is a container on {} that has stopped, give the bridge "
                                    "another subnet; for Docker, set bip and "
                                    "default-address-pools in daemon.json",
                                    server.to_string(), bridge->name),
                 .evidence = {overlap_evidence(range, bridge->name, server)}};
}

std::optional<Finding> pod_behind_other_device(const Case& facts, const Fate& fate) {
  const Passage passage = passages_of(fate).back();
  const Hop* routed = passage.routing();
  const auto bridge =
      routed != nullptr && routed->via.is_unspecified() ? facts.link_at(*routed) : std::nullopt;
  if (!bridge || bridge->kind != "bridge") return std::nullopt;
  const Address& address = routed->tuple.dst.address;
  const auto pod = facts.node.find_pod(routed->netns, address, routed->time);
  const auto port =
      pod ? facts.link_at({.time = routed->time, .netns = routed->netns, .ifindex = pod->host_link})
          : std::nullopt;
  const auto own = port ? facts.bridge_of(*routed, *port) : std::nullopt;
  const auto route = route_taken(facts, passage);
  if (!own || own->ifindex == bridge->ifindex || !own->is_on_link(address) || !route || !route->route)
    return std::nullopt;
  return Finding{
      .confidence = Confidence::inferred,
      .explanation = fmt::format("{} was routed to bridge {} {} by route \"{}\", but {} is a pod on bridge "
                                 "{}: the two subnets overlap",
                                 facts.packet_name(), bridge->name, facts.place(routed->netns), route->words,
                                 address.to_string(), own->name),
      .confirm = show_routes_to(facts, routed->netns, address),
      .fix = fmt::format("delete {}, or give it another subnet; for Docker, set bip in daemon.json",
                         bridge->name),
      .evidence = {overlap_evidence(route->route->prefix.to_string(), bridge->name, address)}};
}

std::optional<Finding> covered_by_pod_block(const Case& facts) {
  const auto failure = routing_failure(facts);
  const auto choice = failure ? refusing_route(facts, *failure) : std::nullopt;
  if (!choice || !choice->route) return std::nullopt;
  const NetnsId node = failure->question.netns;
  const Prefix& block = choice->route->prefix;
  const Address& server = facts.journey.asked.dst.address;
  const std::vector<Address> pods = facts.node.pod_addresses(node, failure->question.time);
  if (block.length == 0 || holds(pods, server) ||
      !any_of(pods, [&](const Address& pod) { return block.contains(pod); }) || !is_outside_resolver(facts))
    return std::nullopt;
  return Finding{.confidence = Confidence::inferred,
                 .explanation = fmt::format(
                     "{} {} by route \"{}\": this node's pod block covers its resolver, {}, which is no pod",
                     failure->effect, facts.place(node), choice->words, server.to_string()),
                 .confirm = show_routes_to(facts, node, server),
                 .fix = "move the pods to a pool that does not overlap the resolver's network",
                 .evidence = {overlap_evidence(block.to_string(), "pods", server), choice->evidence()}};
}

std::optional<Finding> covered_by_services(const Case& facts) {
  const DecidingRule* guard = dropping_rule(facts, RuleMeaning::Purpose::no_such_service);
  // With the cluster's DNS address unknown, the node's resolver may be just that.
  if (guard == nullptr || facts.node.cluster_dns().addresses.empty() || !is_outside_resolver(facts))
    return std::nullopt;
  const Address& server = facts.journey.asked.dst.address;
  const auto& question = facts.journey.dns.question;
  if (!question || question->name.ends_with(facts.node.cluster_dns().domain)) return std::nullopt;
  Finding finding = guard->finding(facts,
                                   fmt::format("{}, since the Service range covers the node's resolver, {}",
                                               guard->account(facts), server.to_string()),
                                   "");
  finding.confidence = Confidence::inferred;
  finding.fix =
      "if that address is a Service's, restore the Service; otherwise use a resolver outside the Service "
      "range";
  finding.evidence.insert(finding.evidence.begin(), overlap_evidence("", "services", server));
  return finding;
}

std::optional<Finding> find_address_overlap(const Case& facts) {
  const Journey& journey = facts.journey;
  if (facts.outcome != Outcome::dropped && facts.outcome != Outcome::not_sent) return std::nullopt;
  if (const Fate* fate = facts.last_fate(); fate != nullptr && !fate->filter) {
    if (auto finding = pod_behind_other_device(facts, *fate)) return finding;
  }
  if (journey.reply) return std::nullopt;
  if (auto finding = covered_by_pod_block(facts)) return finding;
  if (!journey.request) return std::nullopt;
  return journey.request->filter ? covered_by_services(facts) : covered_by_bridge(facts, *journey.request);
}

}  // namespace

Cause address_overlap() {
  return {
      .id = "address-overlap",
      .rank = 450,
      .meaning =
          "A local bridge's subnet, a pod block or the Service range covers a server that lies elsewhere.",
      .names = "the range, its owner and the server",
      .usual_fix =
          "Move the range: for docker0, set bip in Docker's daemon.json. Until then, add a route to the "
          "server alone.",
      .test = find_address_overlap,
      .keeps_symptom = true};
}

}  // namespace dnstrace::causes
