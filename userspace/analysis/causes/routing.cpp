// Routing refused the packet, or the socket call that would have made it.
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "analysis/causes/catalogue.h"

namespace dnstrace::causes {
namespace {

struct RoutingFailure {
  NetnsId netns = 0;
  Address destination;
  int error = 0;
  Time time{};
  std::string effect;
};

std::optional<RoutingFailure> routing_failure(const Case& facts) {
  if (const auto& call = facts.journey.failed_call; call && !facts.journey.reply) {
    return RoutingFailure{call->netns, call->tuple.dst.address, call->error, call->time,
                          fmt::format("{} could not be sent", facts.packet_name())};
  }
  const Fate* fate = facts.dropped();
  if (fate == nullptr || fate->last().route_error == 0 || fate->filter) return std::nullopt;
  const Hop& drop = fate->last();
  return RoutingFailure{drop.netns, drop.tunnel == Tunnel::none ? drop.tuple.dst.address : drop.via,
                        drop.route_error, drop.time, fmt::format("{} was dropped", facts.packet_name())};
}

std::string table_name(uint32_t table) {
  constexpr uint32_t kMain = 254;
  return table == kMain ? "main" : std::to_string(table);
}

std::string protocol_name(uint8_t protocol) {
  constexpr auto kNames = std::to_array<std::pair<uint8_t, std::string_view>>({{2, "kernel"},
                                                                               {3, "boot"},
                                                                               {4, "static"},
                                                                               {9, "ra"},
                                                                               {11, "zebra"},
                                                                               {12, "bird"},
                                                                               {16, "dhcp"},
                                                                               {186, "bgp"}});
  for (const auto& [number, name] : kNames) {
    if (number == protocol) return std::string(name);
  }
  return std::to_string(protocol);
}

std::string show_routes(const Case& facts, const RoutingFailure& failure) {
  return facts.command_in(failure.netns, fmt::format("ip {}route show table all match {}",
                                                     failure.destination.is_ipv6() ? "-6 " : "-4 ",
                                                     failure.destination.to_string()));
}

}  // namespace

std::optional<Finding> blackhole_route(const Case& facts) {
  struct Refusal {
    int error;
    Route::Type type;
    std::string_view name;
  };
  constexpr std::array<Refusal, 3> kRefusals{{{EINVAL, Route::Type::blackhole, "blackhole"},
                                              {EHOSTUNREACH, Route::Type::unreachable, "unreachable"},
                                              {EACCES, Route::Type::prohibit, "prohibit"}}};
  const auto failure = routing_failure(facts);
  if (!failure) return std::nullopt;
  const auto* refusal = std::find_if(kRefusals.begin(), kRefusals.end(),
                                     [&](const Refusal& known) { return known.error == failure->error; });
  if (refusal == kRefusals.end()) return std::nullopt;
  // These errors have other sources too, such as forwarding being off, so the route has to be there.
  const auto routes = facts.node.routes_to(failure->netns, failure->destination, failure->time);
  if (!routes) return std::nullopt;
  const auto route = std::find_if(routes->begin(), routes->end(),
                                  [&](const Route& candidate) { return candidate.type == refusal->type; });
  if (route == routes->end()) return std::nullopt;

  const std::string destination = failure->destination.to_string();
  return Finding{
      // Outside the first table, it is not known which table the kernel consulted.
      .confidence = route == routes->begin() ? Confidence::observed : Confidence::inferred,
      .explanation =
          fmt::format("{} {}: the best route to {} is \"{} {}\" (table {}, proto {})", failure->effect,
                      facts.place(failure->netns), destination, refusal->name, route->prefix.to_string(),
                      table_name(route->table), protocol_name(route->protocol)),
      .confirm = show_routes(facts, *failure),
      .fix = fmt::format(
          "restore the more specific route to {} (for a pod, recreate it), or stop sending to that "
          "address if it is gone",
          destination),
      .evidence = {{"route",
                    {{"type", std::string(refusal->name)},
                     {"table", table_name(route->table)},
                     {"prefix", route->prefix.to_string()},
                     {"protocol", protocol_name(route->protocol)},
                     {"gateway", {}},
                     {"device", {}}}}}};
}

std::optional<Finding> no_route(const Case& facts) {
  const auto failure = routing_failure(facts);
  if (!failure) return std::nullopt;
  // IPv6 fails on choosing a source address before it fails on the route.
  if (failure->error == EADDRNOTAVAIL) {
    const auto routes = facts.node.routes_to(failure->netns, failure->destination, failure->time);
    if (!routes || !routes->empty()) return std::nullopt;
  } else if (failure->error != ENETUNREACH) {
    return std::nullopt;
  }
  const std::string destination = failure->destination.to_string();
  return Finding{
      .explanation = fmt::format("{}: there is no route to {} {}", failure->effect, destination,
                                 facts.place(failure->netns)),
      .confirm = show_routes(facts, *failure),
      .fix = fmt::format("add a route that covers {}, or use an address that this namespace can reach",
                         destination),
      .evidence = {{"route",
                    {{"destination", destination},
                     {"netns", failure->netns},
                     {"table", {}},
                     {"prefix", {}},
                     {"gateway", {}},
                     {"device", {}}}}}};
}

}  // namespace dnstrace::causes
