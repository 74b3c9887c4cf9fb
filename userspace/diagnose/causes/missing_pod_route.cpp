#include <fmt/core.h>

#include "base/lists.h"
#include "dataplane/data_plane.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/deciding_rule.h"
#include "diagnose/evidence/route_choice.h"
#include "diagnose/evidence/wrong_turns.h"

namespace dnstrace::causes {
namespace {

// On a cloud-routed network the node has no such routes, and the default route is the right way to other
// pods.
bool has_routes_to_pod_blocks(const Case& facts, const RoutedExit& way) {
  std::vector<Route> routes = items(facts.node.routes(way.exit.netns, way.exit.time));
  std::erase_if(routes, [&](const Route& route) {
    return route.table != kMainTable || route.prefix.length == 0 || route.protocol == Route::kKernel ||
           route.prefix.address.is_ipv6() != way.exit.tuple.dst.address.is_ipv6();
  });
  if (routes_pod_blocks(items(facts.node.links(way.exit.netns, way.exit.time)), routes)) return true;
  return any_of(routes, [&](const Route& route) {
    const bool leads_elsewhere =
        route.type == Route::Type::blackhole || any_of(route.next_hops, [&](const Route::NextHop& hop) {
          return !hop.gateway.is_unspecified() && hop.gateway != way.route.gateway;
        });
    return leads_elsewhere && !route.prefix.is_host() && looks_like_pod(facts, way, route.prefix.address);
  });
}

// `veth` leads to the pod, if that is local.
std::string how_to_restore_route(const std::vector<Link>& links, const Link* veth) {
  if (veth != nullptr) {
    if (const auto advice = advise({Trouble::Kind::no_route_to_local_pod, links, veth})) return advice->fix;
    const Link* bridge = find_link(links, veth->master);
    return bridge != nullptr ? fmt::format("restore the address and route of bridge {}", bridge->name)
                             : "recreate the pod, and find what removed its route";
  }
  if (const Link* down = first_of(
          links, [](const Link& link) { return link.is_tunnel() && !link.up && !link.addresses.empty(); })) {
    return fmt::format("{} is down and has lost its routes: restart the network plugin's agent on this node",
                       down->name);
  }
  if (const auto advice = advise({Trouble::Kind::no_route_to_pod_block, links})) return advice->fix;
  return "restore the route to that pod's block: read the network plugin's log";
}

// Where a rule checks the source of all that a pod sends, the pod's own packets show the loss of its route
// first.
std::optional<Finding> missing_route_to_sender(const Case& facts, const DecidingRule& check) {
  const auto veth = unrouted_sender(facts);
  if (!veth) return std::nullopt;
  const Hop& drop = facts.dropped()->last();
  const Address& pod = drop.tuple.src.address;
  Finding finding = check.finding(
      facts,
      fmt::format(
          "no route leads to the pod at {}, behind {}, so its packets fail the reverse-path check: {}",
          pod.to_string(), veth->name, check.account(facts)),
      "");
  finding.fix = how_to_restore_route(items(facts.node.links(drop.netns, drop.time)), &*veth);
  finding.confirm = show_routes_to(facts, drop.netns, pod);
  if (const auto back = look_up_route(facts, {drop.netns, drop.time, drop.tuple.reversed()}))
    finding.evidence.insert(finding.evidence.begin(), back->evidence());
  return finding;
}

std::optional<Finding> find_missing_pod_route(const Case& facts) {
  if (const DecidingRule* check = dropping_rule(facts, RuleMeaning::Purpose::reverse_path))
    return missing_route_to_sender(facts, *check);
  const Fate* fate = facts.last_fate();
  if (fate == nullptr || facts.journey.failed_call) return std::nullopt;
  for (const RoutedExit& way : suspect_exits(facts, *fate)) {
    if (!way.route.is_default() || way.route.is_by_policy()) continue;
    const Hop& exit = way.exit;
    const Address& address = exit.tuple.dst.address;
    const auto local = facts.node.find_pod(exit.netns, address, exit.time);
    if (!local && !(looks_like_pod(facts, way, address) && has_routes_to_pod_blocks(facts, way))) continue;
    if (!local && exit.leg == Leg::request && !facts.translated() && asks_outside_resolver(facts, way))
      continue;
    const auto links = facts.node.links(exit.netns, exit.time);
    const Link* veth = local ? find_link(items(links), local->host_link) : nullptr;
    return Finding{.confidence = local ? Confidence::observed : Confidence::inferred,
                   .explanation = fmt::format(
                       "{} for {} fell through to the route \"{}\" {}: {}", facts.packet_name(),
                       address.to_string(), way.route.words, facts.place(exit.netns),
                       local ? fmt::format("that pod is on this node{}, but no route leads to it",
                                           veth != nullptr ? ", behind " + veth->name : "")
                             : "the node routes pod blocks itself, and has no route for this one"),
                   .confirm = show_routes_to(facts, exit.netns, address),
                   .fix = how_to_restore_route(items(links), veth),
                   .evidence = {way.route.evidence()}};
  }
  return std::nullopt;
}

}  // namespace

Cause missing_pod_route() {
  return {.id = "missing-pod-route",
          .rank = 900,
          .meaning =
              "A pod's address fell through to the default route, though that pod is local or the node "
              "routes pod blocks itself. Or a rule's reverse-path check found no route back to a local pod.",
          .names = "the address and the route taken",
          .usual_fix = "Repair the network plugin's routing, or recreate the pod.",
          .test = find_missing_pod_route,
          .judges_untraced = true};
}

}  // namespace dnstrace::causes
