// Predicts a request's path from the node's rules, routes, sysctls and sockets, for a check that no hook saw.
// The causes then judge that path as they would a traced one.
#pragma once

#include "diagnose/evidence/deciding_rule.h"

namespace dnstrace {

struct Prediction {
  // It ends in a drop, or has a routing step, only where the node's state makes that certain.
  Fate request;
  bool has_fault = false;
  bool is_rejected = false;         // by a rule, which tells the client
  bool lacks_service_rule = false;  // for the cluster's DNS address, whatever route that address has
  // What keeps it from being certain that the node lets the request through.
  std::vector<DecidingRule> suspects;
  bool saw_the_way = true;
  size_t backends = 1;  // that the Service may have chosen from
  int error = 0;        // that the client's socket gave
};

// `facts` has a journey without paths. `error` is zero if the client got no refusal.
Prediction predict_request(const Case& facts, int error);

// All that can be said of a predicted path on which no cause found a fault. `to_check` is what to look at
// next, if anything.
Finding unexplained_loss(const Case& facts, std::string_view to_check);

}  // namespace dnstrace
