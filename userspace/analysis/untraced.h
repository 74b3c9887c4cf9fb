// Verdicts from a client's own experience and the node's state, for what no hook saw.
#pragma once

#include "analysis/diagnosis.h"

namespace dnstrace {

// One query or probe, as its socket saw it.
struct Attempt {
  enum class End : uint8_t { answered, not_sent, refused, timed_out, closed, garbled };

  Journey journey;  // without paths
  End end = End::timed_out;
  int error = 0;
  std::vector<Address> addresses;  // in the answer
};

// Every finding is `inferred`.
Exchange diagnose_untraced(const Attempt& attempt, Knowledge& knowledge);

}  // namespace dnstrace
