// Turns what a client saw into a journey, for a check that no hook saw, and has it judged like any other.
#pragma once

#include "diagnose/diagnosis.h"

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
