#include "diagnose/evidence/route_choice.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/evidence/encryption.h"

namespace dnstrace {
namespace {

bool selects(const PolicyRule& rule, const RouteQuestion& question, Protocol protocol) {
  const Tuple& tuple = question.tuple;
  if (rule.ipv6 != tuple.dst.address.is_ipv6() || rule.has_other_selectors ||
      rule.action == Route::Type::other)
    return false;
  const auto within = [](uint16_t port, std::pair<uint16_t, uint16_t> range) {
    return port >= range.first && port <= range.second;
  };
  const bool fits = (!rule.src || rule.src->contains(tuple.src.address)) &&
                    (!rule.dst || rule.dst->contains(tuple.dst.address)) &&
                    ((rule.mark ^ question.mark) & rule.mark_mask) == 0 &&
                    (rule.in_device.empty() ||
                     rule.in_device == (question.in_device.empty() ? "lo" : question.in_device)) &&
                    (rule.protocol == 0 || rule.protocol == static_cast<uint8_t>(protocol)) &&
                    within(tuple.src.port, rule.src_ports) && within(tuple.dst.port, rule.dst_ports);
  return fits != rule.inverted;
}

// In the order in which the kernel tries them, and then the routes that each table's best one hides.
std::vector<RouteChoice> candidates(const Case& facts, const RouteQuestion& question) {
  const auto routes = facts.node.routes(question.netns, question.time);
  const auto links = facts.node.links(question.netns, question.time);
  std::vector<PolicyRule> rules = items(facts.node.policy_rules(question.netns, question.time));
  if (rules.empty()) rules = {{.ipv6 = question.tuple.dst.address.is_ipv6(), .table = kMainTable}};

  std::vector<RouteChoice> best;
  std::vector<RouteChoice> hidden;
  for (const PolicyRule& rule : rules) {
    if (!selects(rule, question, facts.journey.protocol)) continue;
    if (rule.action != Route::Type::unicast) best.push_back({rule});
    if (rule.action != Route::Type::unicast) continue;
    std::vector<RouteChoice>* list = &best;
    for (const Route* route : covering_routes(items(routes), rule.table, question.tuple.dst.address)) {
      if (route->type == Route::Type::next_table || route->prefix.length <= rule.suppress_up_to) break;
      const RouteChoice choice{rule, *route, describe(*route, items(links))};
      if (route->type != Route::Type::unicast || route->next_hops.empty()) list->push_back(choice);
      for (const Route::NextHop& hop : route->next_hops) {
        const Link* link =
            route->type == Route::Type::unicast ? find_link(items(links), hop.device) : nullptr;
        if (link != nullptr)
          list->push_back({choice.rule, choice.route, choice.words, link->name, hop.gateway});
      }
      list = &hidden;
    }
  }
  best.insert(best.end(), hidden.begin(), hidden.end());
  return best;
}

RouteQuestion question_at(const Passage& passage, const Hop& hop) {
  const Hop* entrance = passage.entrance();
  // SNAT and the clearing of its mark come after routing.
  const Hop* routed = passage.routing();
  return {hop.netns,
          hop.time,
          {passage.first().tuple.src, hop.tuple.dst},
          (routed != nullptr ? *routed : hop).mark,
          entrance != nullptr ? entrance->device.view() : ""};
}

// WireGuard drops the packet before it has an outer header, and keeps routing's error to itself.
std::optional<RoutingFailure> failure_to_reach_peer(const Case& facts, const Hop& drop) {
  const Hop* exit = facts.dropped()->find_last(Step::transmit);
  const auto way = exit != nullptr ? encrypted_way(facts, *exit) : std::nullopt;
  if (!way) return std::nullopt;
  const RouteQuestion question{drop.netns, drop.time, {{}, way->peer}, drop.mark};
  const auto choice = look_up_route(facts, question);
  const int error = choice ? error_of(*choice) : ENETUNREACH;
  if (error == 0 || !facts.node.routes(drop.netns, drop.time)) return std::nullopt;
  return RoutingFailure{
      question, error,
      fmt::format("{}, for WireGuard peer {}, was dropped", facts.packet_name(), way->peer.to_string())};
}

}  // namespace

Evidence RouteChoice::evidence() const {
  return {"route",
          {{"type", std::string(name_of(type()))},
           {"table", text_or_null(route ? table_name(route->table) : "")},
           {"prefix", text_or_null(route ? route->prefix.to_string() : "")},
           {"protocol", text_or_null(route ? route_protocol_name(route->protocol) : "")},
           {"gateway", text_or_null(gateway.is_unspecified() ? "" : gateway.to_string())},
           {"device", text_or_null(device)},
           {"rule", text_or_null(is_by_policy() ? describe(rule) : "")}}};
}

std::optional<RoutingFailure> routing_failure(const Case& facts) {
  if (const auto& call = facts.journey.failed_call; call && !facts.journey.reply) {
    if (call->is_refused_by_program()) return std::nullopt;
    return RoutingFailure{{call->netns, call->time, call->tuple},
                          call->error,
                          fmt::format("{} could not be sent", facts.packet_name())};
  }
  const Hop* drop = facts.drop_outside_rules();
  if (drop != nullptr && drop->tunnel == Tunnel::wireguard && drop->via.is_unspecified())
    return failure_to_reach_peer(facts, *drop);
  if (drop == nullptr || drop->route_error == 0) return std::nullopt;
  RouteQuestion question = question_at(passages_of(*facts.dropped()).back(), *drop);
  if (drop->tunnel != Tunnel::none) question.tuple = {{}, {drop->via}};
  return RoutingFailure{question, drop->route_error, fmt::format("{} was dropped", facts.packet_name())};
}

std::optional<RouteChoice> look_up_route(const Case& facts, const RouteQuestion& question) {
  std::vector<RouteChoice> all = candidates(facts, question);
  return all.empty() ? std::nullopt : std::optional(std::move(all.front()));
}

int error_of(const RouteChoice& choice) {
  switch (choice.type()) {
    case Route::Type::blackhole:
      return EINVAL;
    case Route::Type::unreachable:
      return choice.route ? EHOSTUNREACH : ENETUNREACH;
    case Route::Type::prohibit:
      return EACCES;
    default:
      return 0;
  }
}

std::optional<RouteChoice> refusing_route(const Case& facts, const RoutingFailure& failure) {
  auto choice = look_up_route(facts, failure.question);
  return choice && error_of(*choice) == failure.error ? choice : std::nullopt;
}

std::optional<RouteChoice> route_taken(const Case& facts, const Passage& passage) {
  const Hop* exit = passage.exit();
  const Hop* routed = passage.routing();
  // A bridge or an XDP program passes a packet on unchanged, and without a route. IPVS routes unseen.
  const bool bypassed =
      routed == nullptr && (exit == nullptr || exit->tuple.dst == passage.first().tuple.dst);
  // Inside a tunnel it goes by the outer packet's route.
  const bool wrapped = exit != nullptr && (exit->tunnel != Tunnel::none || exit->handover == Handover::ipsec);
  if (bypassed || wrapped) return std::nullopt;
  const Hop& hop = exit != nullptr ? *exit : *routed;
  if (hop.device.view().empty()) return std::nullopt;
  const std::optional<Address> gateway = passage.gateway();
  for (RouteChoice& choice : candidates(facts, question_at(passage, hop))) {
    if (choice.device == hop.device.view() && (!gateway || choice.gateway == *gateway))
      return std::move(choice);
  }
  return std::nullopt;
}

std::optional<Link> unrouted_sender(const Case& facts) {
  const Hop& drop = facts.dropped()->last();
  const auto pod = facts.node.find_pod(drop.netns, drop.tuple.src.address, drop.time);
  if (!pod || pod->host_link != drop.ifindex) return std::nullopt;
  const auto back = look_up_route(facts, {drop.netns, drop.time, drop.tuple.reversed()});
  return back && back->route && back->route->prefix.is_host() ? std::nullopt : facts.link_at(drop);
}

std::string show_routes_to(const Case& facts, NetnsId netns, const Address& destination) {
  return facts.command_in(netns, fmt::format("ip {}route show table all match {}",
                                             destination.is_ipv6() ? "-6 " : "-4 ", destination.to_string()));
}

}  // namespace dnstrace
