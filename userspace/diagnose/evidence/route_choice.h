// Works out which `ip rule` and which route handled a packet.
#pragma once

#include "diagnose/case.h"

namespace dnstrace {

struct RouteChoice {
  PolicyRule rule;
  std::optional<Route> route;  // none if the rule itself refuses
  std::string words;           // the route as `ip` prints it
  std::string device;
  Address gateway;

  Route::Type type() const { return route ? route->type : rule.action; }
  bool is_default() const {
    return route && route->type == Route::Type::unicast && route->prefix.length == 0;
  }
  bool is_by_policy() const { return !route || route->table != kMainTable; }
  Evidence evidence() const;
};

// What routing is asked.
struct RouteQuestion {
  NetnsId netns = 0;
  Time time{};
  Tuple tuple;
  uint32_t mark = 0;
  std::string_view in_device;  // empty for a packet sent from here
};

// Routing refused a packet, or the socket call that would have made it.
struct RoutingFailure {
  RouteQuestion question;
  int error = 0;
  std::string effect;  // "the query could not be sent"
};

std::optional<RoutingFailure> routing_failure(const Case& facts);
// What today's rules and routes answer.
std::optional<RouteChoice> look_up_route(const Case& facts, const RouteQuestion& question);
// The errno that it gives; zero if it refuses nothing.
int error_of(const RouteChoice& choice);
// These errors have other sources too, such as forwarding being off, so the route has to be there.
std::optional<RouteChoice> refusing_route(const Case& facts, const RoutingFailure& failure);

// The route that agrees with where the packet was seen to go, even if a better one has come since.
std::optional<RouteChoice> route_taken(const Case& facts, const Passage& passage);
// The node's end of the veth on which a dropped packet came from a local pod, if no route leads back to that
// pod.
std::optional<Link> unrouted_sender(const Case& facts);
std::string show_routes_to(const Case& facts, NetnsId netns, const Address& destination);

}  // namespace dnstrace
