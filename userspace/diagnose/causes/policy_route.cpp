#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/neighbours.h"
#include "diagnose/evidence/route_choice.h"
#include "diagnose/evidence/wrong_turns.h"

namespace dnstrace::causes {
namespace {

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

std::optional<Finding> find_policy_route(const Case& facts) {
  if (const auto failure = routing_failure(facts)) {
    const auto choice = refusing_route(facts, *failure);
    if (choice && choice->is_by_policy())
      return blame_policy_rule(facts, failure->question.netns, failure->question.tuple.dst.address, *choice,
                               ", which refused it");
  }
  const Fate* fate = facts.last_fate();
  if (fate == nullptr || facts.journey.failed_call) return std::nullopt;
  for (const RoutedExit& way : suspect_exits(facts, *fate)) {
    if (!way.route.is_by_policy() || way.route.route->table == kLocalTable) continue;
    const Hop& exit = way.exit;
    const Address& destination = exit.tuple.dst.address;
    if (facts.prediction != nullptr)
      return blame_policy_rule(facts, exit.netns, destination, way.route,
                               ", though that is a pod of this node");
    const auto routes = facts.node.routes(exit.netns, exit.time);
    const auto in_main = covering_routes(items(routes), kMainTable, destination);
    if (in_main.empty() || in_main.front()->type != Route::Type::unicast) continue;
    const auto link = facts.link_at(exit);
    const auto same_way = [&](const Route::NextHop& hop) {
      return link && hop.device == link->ifindex && hop.gateway == way.route.gateway;
    };
    if (any_of(in_main.front()->next_hops, same_way)) continue;
    // Cloud plugins give a second interface on the pods' own network a table, which is as good as the main
    // one.
    const bool own_network = link && link->is_on_link(way.passage.first().tuple.src.address);
    const bool ended_here = way.passage.netns() == fate->last().netns && !own_network &&
                            (fate->end == Fate::End::vanished || unresolved_neighbour(facts) != nullptr);
    // A plugin's WireGuard mode may repeat the main table's routes, through its tunnel.
    const bool repeats_it = link && link->is_tunnel() && way.route.route->prefix == in_main.front()->prefix;
    const bool hides_a_route = facts.node.find_pod(exit.netns, destination, exit.time) ||
                               (in_main.front()->prefix.length != 0 && !repeats_it &&
                                any_of(in_main.front()->next_hops, [](const Route::NextHop& hop) {
                                  return !hop.gateway.is_unspecified();
                                }));
    if (!ended_here && !hides_a_route) continue;
    const auto links = facts.node.links(exit.netns, exit.time);
    Finding finding = blame_policy_rule(facts, exit.netns, destination, way.route,
                                        fmt::format(", where it was lost; the main table says \"{}\"",
                                                    describe(*in_main.front(), items(links))));
    finding.confidence = Confidence::inferred;
    return finding;
  }
  return std::nullopt;
}

}  // namespace

Cause policy_route() {
  return {
      .id = "policy-route",
      .rank = 700,
      .meaning = "An ip rule sent the packet to a table that lost it, or refused it.",
      .names = "the rule, the table and the device",
      .usual_fix = "Put a rule for pod and Service addresses ahead of it. VPN clients often add such rules.",
      .test = find_policy_route,
      .judges_untraced = true};
}

}  // namespace dnstrace::causes
