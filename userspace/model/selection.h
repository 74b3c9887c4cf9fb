// The user's filters. They narrow what is reported, after diagnosis has seen everything.
#pragma once

#include "model/exchange.h"
#include "model/ignored_cause.h"

namespace dnstrace {

// Repeats of one filter are alternatives; different filters must all hold.
struct Selection {
  std::vector<std::string> pod_globs;
  std::vector<std::string> pod_namespaces;
  std::vector<NetnsId> namespaces;
  std::vector<NetnsId> excluded_namespaces;
  std::vector<std::string> name_globs;
  std::vector<Endpoint> servers;
  std::vector<Kind> kinds;
  std::vector<IgnoredCause> causes;
  std::vector<IgnoredCause> ignored;  // the expected ones too
  std::vector<IgnoredCause> expected;

  // For a recording, whose namespaces are not here to be opened: paths, or names from `ip netns`.
  std::vector<std::string> namespace_names;

  bool has_filters() const;
  bool includes(const Exchange& exchange) const;
  // The same, as if `causes` were empty.
  bool includes_any_cause(const Exchange& exchange) const;
  bool includes(const Recovery& recovery) const;
};

// By its cause or by its symptom.
bool has_cause(const Exchange& exchange, const IgnoredCause& wanted);
bool is_ignored(const Exchange& exchange, const std::vector<IgnoredCause>& ignored);
bool pod_matches(const std::string& glob, const std::string& pod);

}  // namespace dnstrace
