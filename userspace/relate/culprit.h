// Tells from a verdict which failures have the same culprit. It needs only what a recording keeps.
#pragma once

#include "model/exchange.h"

namespace dnstrace {

struct CulpritKey {
  std::string identity;
  // A rule's handle or number. It is kept apart since programs write the same rule anew, with another.
  std::string handle;
  bool has_comment = false;

  static CulpritKey of(const Exchange& failure);
  // All that would have told it apart, had its path not been in view.
  static CulpritKey seen_on_standby(const Exchange& failure);
  // For a loss between two nodes: the culprit that one node's recording alone would have given.
  static std::optional<CulpritKey> seen_from_one_node(const Exchange& failure);

  std::string whole() const { return identity + handle; }
};

}  // namespace dnstrace
