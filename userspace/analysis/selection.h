// The user's filters. They narrow what is reported, after diagnosis has seen everything.
#pragma once

#include "model/exchange.h"

namespace dnstrace {

// Repeats of one filter are alternatives; different filters must all hold.
struct Selection {
  struct Ignored {
    std::string cause;
    std::string pod_namespace;  // empty for any
  };

  std::vector<std::string> pod_globs;
  std::vector<std::string> pod_namespaces;
  std::vector<NetnsId> namespaces;
  std::vector<NetnsId> excluded_namespaces;
  std::vector<std::string> name_globs;
  std::vector<Endpoint> servers;
  std::vector<Kind> kinds;
  std::vector<Ignored> ignored;

  // For a recording, whose namespaces are not here to be opened: paths, or names from `ip netns`.
  std::vector<std::string> namespace_names;

  bool has_filters() const;
  bool includes(const Exchange& exchange) const;
  bool includes(const Recovery& recovery) const;
  bool ignores(const Exchange& exchange) const;
};

bool pod_matches(const std::string& glob, const std::string& pod);

}  // namespace dnstrace
