// Keeps track of the connections that DNS servers open, and names a failing one as the root of the server's
// own failures.
#pragma once

#include <map>

#include "model/exchange.h"
#include "model/node_state.h"

namespace dnstrace {

constexpr uint16_t kCoreDnsReadinessPort = 8181;
// A client of the API server may wait a minute between two tries.
constexpr Duration kBetweenApiTries = 90s;

// Whether a query failed because its Service has no backend, whichever rule or program refused it.
bool lacks_endpoints(const Exchange& failure);

class Dependencies {
 public:
  explicit Dependencies(NodeState& node) : node_(node) {}

  void note_opening(NetnsId netns, uint16_t port, Time time);
  void add(const Exchange& connection);
  // CoreDNS that is ready has listed the cluster, and answers from that list with or without the API server.
  void note_passed_probe(const Exchange& probe);
  void forget_openings_before(Time time);
  // Whether a connection that may explain the failure has no verdict yet.
  bool may_yet_explain(const Exchange& failure) const;
  // Adds the root to its explanation, evidence and `caused_by`, if there is one.
  void explain(Exchange& failure) const;

 private:
  bool bears_on(const Exchange& connection, const Exchange& failure) const;

  NodeState& node_;
  std::map<std::pair<NetnsId, uint16_t>, Time> opening_;
  std::map<std::pair<NetnsId, Endpoint>, Exchange> failing_;  // the latest to each target, if it failed
};

}  // namespace dnstrace
