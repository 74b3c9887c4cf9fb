// Routing refused the packet, or sent it the wrong way.
#include <fmt/core.h>

#include <cerrno>

#include "analysis/causes/astray.h"
#include "analysis/causes/catalogue.h"
#include "analysis/causes/deciding_rule.h"
#include "analysis/causes/neighbours.h"
#include "base/lists.h"

namespace dnstrace::causes {
namespace {

int error_of(Route::Type type) {
  switch (type) {
    case Route::Type::blackhole:
      return EINVAL;
    case Route::Type::unreachable:
      return EHOSTUNREACH;
    case Route::Type::prohibit:
      return EACCES;
    default:
      return 0;
  }
}

// These errors have other sources too, such as forwarding being off, so the route has to be there.
std::optional<RouteChoice> refusing_route(const Case& facts, const RoutingFailure& failure) {
  auto choice = look_up_route(facts, failure.question);
  if (!choice) return std::nullopt;
  const bool unreachable_by_rule = !choice->route && choice->type() == Route::Type::unreachable;
  return (unreachable_by_rule ? ENETUNREACH : error_of(choice->type())) == failure.error ? choice
                                                                                         : std::nullopt;
}

std::optional<Finding> blackhole_route(const Case& facts) {
  const auto failure = routing_failure(facts);
  const auto choice = failure ? refusing_route(facts, *failure) : std::nullopt;
  if (!choice || !choice->route) return std::nullopt;
  const RouteQuestion& question = failure->question;
  const std::string destination = question.tuple.dst.address.to_string();
  return Finding{.explanation = fmt::format("{} {}: the best route to {} is \"{}\" (table {}, proto {})",
                                            failure->effect, facts.place(question.netns), destination,
                                            choice->words, table_name(choice->route->table),
                                            route_protocol_name(choice->route->protocol)),
                 .confirm = show_routes_to(facts, question.netns, question.tuple.dst.address),
                 .fix = fmt::format("restore the more specific route to {} (for a pod, recreate it), or stop "
                                    "sending to that address if it is gone",
                                    destination),
                 .evidence = {choice->evidence()}};
}

std::optional<Finding> no_route(const Case& facts) {
  const auto failure = routing_failure(facts);
  if (!failure) return std::nullopt;
  const RouteQuestion& question = failure->question;
  // IPv6 fails on choosing a source address before it fails on the route.
  const bool no_source = failure->error == EADDRNOTAVAIL &&
                         facts.node.routes(question.netns, question.time) && !look_up_route(facts, question);
  if (failure->error != ENETUNREACH && !no_source) return std::nullopt;
  const std::string destination = question.tuple.dst.address.to_string();
  return Finding{
      .explanation = fmt::format("{}: there is no route to {} {}", failure->effect, destination,
                                 facts.place(question.netns)),
      .confirm = show_routes_to(facts, question.netns, question.tuple.dst.address),
      .fix = fmt::format("add a route that covers {}, or use an address that this namespace can reach",
                         destination),
      .evidence = {{"route",
                    {{"destination", destination},
                     {"netns", question.netns},
                     {"table", {}},
                     {"prefix", {}},
                     {"gateway", {}},
                     {"device", {}}}}}};
}

// On a cloud-routed network the node has no such routes, and the default route is the right way to other
// pods.
bool routes_pod_blocks(const Case& facts, const Turn& turn) {
  const auto routes = facts.node.routes(turn.exit.netns, turn.exit.time);
  const auto links = facts.node.links(turn.exit.netns, turn.exit.time);
  if (any_of(items(links), [](const Link& link) {
        return link.name.starts_with("flannel") || link.name.ends_with(".calico");
      }))
    return true;
  return any_of(items(routes), [&](const Route& route) {
    const Address& block = route.prefix.address;
    if (route.table != kMainTable || route.prefix.length == 0 || route.protocol == Route::kKernel ||
        block.is_ipv6() != turn.exit.tuple.dst.address.is_ipv6())
      return false;
    if (route.protocol == Route::kBird || route.protocol == Route::kFelix) return true;
    const bool leads_elsewhere =
        route.type == Route::Type::blackhole || any_of(route.next_hops, [&](const Route::NextHop& hop) {
          return !hop.gateway.is_unspecified() && hop.gateway != turn.route.gateway;
        });
    return leads_elsewhere && !route.prefix.is_host() && looks_like_pod(facts, turn, block);
  });
}

// `veth` leads to the pod, if that is local.
std::string how_to_restore_route(const std::vector<Link>& links, const Link* veth) {
  if (veth != nullptr) {
    if (veth->xdp && veth->xdp->name.starts_with("_agent"))
      return "create Mizar's host endpoint (ehost-VNI) and its route for that pod's VPC, or use an exec "
             "probe";
    const Link* bridge = find_link(links, veth->master);
    return bridge != nullptr ? fmt::format("restore the address and route of bridge {}", bridge->name)
                             : "recreate the pod, and find what removed its route";
  }
  if (const Link* down = first_of(
          links, [](const Link& link) { return link.is_tunnel() && !link.up && !link.addresses.empty(); })) {
    return fmt::format("{} is down and has lost its routes: restart the network plugin's agent on this node",
                       down->name);
  }
  const bool calico = any_of(links, [](const Link& link) { return link.name.starts_with("cali"); });
  return fmt::format("restore the route to that pod's block: read the network plugin's log{}",
                     calico ? "; for BGP, run 'calicoctl node status' and open TCP 179" : "");
}

// Felix checks the source of all that a pod sends, so the pod's own packets show the loss of its route first.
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
      how_to_restore_route(items(facts.node.links(drop.netns, drop.time)), &*veth));
  finding.confirm = show_routes_to(facts, drop.netns, pod);
  if (const auto back = look_up_route(facts, {drop.netns, drop.time, drop.tuple.reversed()}))
    finding.evidence.insert(finding.evidence.begin(), back->evidence());
  return finding;
}

std::optional<Finding> missing_pod_route(const Case& facts) {
  if (const DecidingRule* check = dropping_rule(facts, RuleMeaning::reverse_path))
    return missing_route_to_sender(facts, *check);
  const Fate* fate = facts.last_fate();
  if (fate == nullptr || facts.journey.failed_call) return std::nullopt;
  for (const Turn& turn : doubtful_turns(facts, *fate)) {
    if (!turn.route.is_default() || turn.route.is_by_policy()) continue;
    const Hop& exit = turn.exit;
    const Address& address = exit.tuple.dst.address;
    const auto local = facts.node.find_pod(exit.netns, address, exit.time);
    if (!local && !(looks_like_pod(facts, turn, address) && routes_pod_blocks(facts, turn))) continue;
    if (!local && exit.leg == Leg::request && !facts.translated() && asks_outside_resolver(facts, turn))
      continue;
    const auto links = facts.node.links(exit.netns, exit.time);
    const Link* veth = local ? find_link(items(links), local->host_link) : nullptr;
    return Finding{.confidence = local ? Confidence::observed : Confidence::inferred,
                   .explanation = fmt::format(
                       "{} for {} fell through to the route \"{}\" {}: {}", facts.packet_name(),
                       address.to_string(), turn.route.words, facts.place(exit.netns),
                       local ? fmt::format("that pod is on this node{}, but no route leads to it",
                                           veth != nullptr ? ", behind " + veth->name : "")
                             : "the node routes pod blocks itself, and has no route for this one"),
                   .confirm = show_routes_to(facts, exit.netns, address),
                   .fix = how_to_restore_route(items(links), veth),
                   .evidence = {turn.route.evidence()}};
  }
  return std::nullopt;
}

Finding blame_policy_rule(const Case& facts, NetnsId netns, const Address& destination,
                          const RouteChoice& choice, std::string_view ending) {
  const std::string table = table_name(choice.rule.table);
  const std::string ip = fmt::format("ip {}", family_option(destination));
  return {
      .explanation = fmt::format(
          "ip rule \"{}\" {} took {} for {}{}{}", describe(choice.rule), facts.place(netns),
          facts.packet_name(), destination.to_string(),
          choice.route ? fmt::format(" to table {} and its route \"{}\"", table, choice.words) : "", ending),
      .confirm = facts.command_in(netns, ip + "rule show"),
      .fix = fmt::format(
          "put a rule ahead of priority {} that looks up {} in the main table, or correct that rule{}",
          choice.rule.priority, destination.to_string(), choice.route ? " or table " + table : ""),
      .evidence = {choice.evidence()}};
}

std::optional<Finding> policy_route(const Case& facts) {
  if (const auto failure = routing_failure(facts)) {
    const auto choice = refusing_route(facts, *failure);
    if (choice && choice->is_by_policy())
      return blame_policy_rule(facts, failure->question.netns, failure->question.tuple.dst.address, *choice,
                               ", which refused it");
  }
  const Fate* fate = facts.last_fate();
  if (fate == nullptr || facts.journey.failed_call) return std::nullopt;
  for (const Turn& turn : doubtful_turns(facts, *fate)) {
    if (!turn.route.is_by_policy() || turn.route.route->table == kLocalTable) continue;
    const Hop& exit = turn.exit;
    const Address& destination = exit.tuple.dst.address;
    const auto routes = facts.node.routes(exit.netns, exit.time);
    const auto usual = covering_routes(items(routes), kMainTable, destination);
    if (usual.empty() || usual.front()->type != Route::Type::unicast) continue;
    const auto link = facts.link_at(exit);
    const auto same_way = [&](const Route::NextHop& hop) {
      return link && hop.device == link->ifindex && hop.gateway == turn.route.gateway;
    };
    if (any_of(usual.front()->next_hops, same_way)) continue;
    // Cloud plugins give a second interface on the pods' own network a table, which is as good as the main
    // one.
    const bool own_network = link && link->is_on_link(turn.passage.first().tuple.src.address);
    const bool ended_here = turn.passage.netns() == fate->last().netns && !own_network &&
                            (fate->end == Fate::End::vanished || unresolved_neighbour(facts) != nullptr);
    // Calico's WireGuard mode repeats the main table's routes, through its tunnel.
    const bool repeats_it = link && link->is_tunnel() && turn.route.route->prefix == usual.front()->prefix;
    const bool hides_a_route = facts.node.find_pod(exit.netns, destination, exit.time) ||
                               (usual.front()->prefix.length != 0 && !repeats_it &&
                                any_of(usual.front()->next_hops, [](const Route::NextHop& hop) {
                                  return !hop.gateway.is_unspecified();
                                }));
    if (!ended_here && !hides_a_route) continue;
    const auto links = facts.node.links(exit.netns, exit.time);
    Finding finding = blame_policy_rule(facts, exit.netns, destination, turn.route,
                                        fmt::format(", where it was lost; the main table says \"{}\"",
                                                    describe(*usual.front(), items(links))));
    finding.confidence = Confidence::inferred;
    return finding;
  }
  return std::nullopt;
}

}  // namespace

const CauseRule kBlackholeRoute{
    "blackhole-route",
    "A blackhole, unreachable or prohibit route matched. Calico blackholes its own blocks, so this is how a "
    "pod without its route looks.",
    "the prefix, table and protocol",
    "Restore the more specific route: recreate the pod, and keep network managers off its veth.",
    blackhole_route};

const CauseRule kNoRoute{"no-route", "There is no route to the destination at all.",
                         "the destination and the namespace",
                         "Add a route, or use an address of a family that the namespace has.", no_route};

const CauseRule kMissingPodRoute{
    "missing-pod-route",
    "A pod's address fell through to the default route, though that pod is local or the node routes pod "
    "blocks itself. Or a rule's reverse-path check found no route back to a local pod.",
    "the address and the route taken",
    "Repair the network plugin's routing: BGP sessions for Calico, the host endpoint for Mizar.",
    missing_pod_route};

const CauseRule kPolicyRoute{
    "policy-route", "An ip rule sent the packet to a table that lost it, or refused it.",
    "the rule, the table and the device",
    "Put a rule for pod and Service addresses ahead of it. VPN clients often add such rules.", policy_route};

}  // namespace dnstrace::causes
