// For causes that blame a wrong turn, where nothing was dropped at the turn itself.
#pragma once

#include "diagnose/evidence/route_choice.h"

namespace dnstrace {

struct RoutedExit {
  Passage passage;
  const Hop& exit;
  RouteChoice route;
};

// The places where a packet of an unanswered exchange was routed out, and did not get to its destination's
// node after that. A way that answers other exchanges is left out; with `same_source`, only if they left with
// this address.
std::vector<RoutedExit> suspect_exits(const Case& facts, const Fate& fate, bool same_source = false);
// Whether an address seems to be a pod's, on any node.
bool looks_like_pod(const Case& facts, const RoutedExit& way, const Address& address);
// Whether an untranslated query seems meant for a resolver outside the cluster, whatever its address looks
// like: it is the node's own resolver, or the client is itself a DNS server.
bool asks_outside_resolver(const Case& facts, const RoutedExit& way);
// Whether a Service on the same port has this backend, or has had it.
bool is_dns_backend(const Case& facts, NetnsId node, const Endpoint& endpoint);

}  // namespace dnstrace
