// The user's filters. They narrow what is reported, after diagnosis has seen everything.
#pragma once

#include "model/exchange.h"

namespace dnstrace {

// Repeats of one filter are alternatives; different filters must all hold.
struct Selection {
  std::vector<NetnsId> namespaces;
  std::vector<std::string> name_globs;
  std::vector<Endpoint> servers;
  std::vector<Kind> kinds;
  std::vector<std::string> ignored_causes;

  bool includes(const Exchange& exchange) const;
  bool includes(const Recovery& recovery) const;
  bool ignores(const Exchange& exchange) const;
};

}  // namespace dnstrace
