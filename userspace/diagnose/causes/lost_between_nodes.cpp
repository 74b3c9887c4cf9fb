#include "diagnose/cause.h"

namespace dnstrace::causes {

// It has no test, since no one node can tell. replay/joined_verdict.cpp gives this verdict.
Cause lost_between_nodes() {
  return {.id = "lost-between-nodes",
          .rank = 3600,
          .meaning = "Recordings of two nodes show the packet leaving one and never reaching the other.",
          .names = "both nodes, and the leg",
          .usual_fix =
              "Check the network between the two: firewalls and security groups, tunnel ports included, "
              "routes and source address checks."};
}

}  // namespace dnstrace::causes
