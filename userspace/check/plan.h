// Decides what `dnstrace check` sends.
#pragma once

#include "check/sources.h"
#include "dataplane/services.h"

namespace dnstrace {

struct Planner {
  static constexpr size_t kMostBackends = 8;
  static constexpr size_t kMostProbes = 16;

  const CheckSettings& settings;
  const ClusterDns& cluster;
  NodeState& node;
  Services& services;
  std::vector<std::string>& notes;
  Time now{};

  // To each of its servers, and then to each server's backends.
  std::vector<Check> queries_from(const Source& source) const;
  // From the node to every TCP port of the pods that listen on the DNS port.
  std::vector<Check> probes_of(const std::vector<LocalPod>& pods) const;
};

// From each CoreDNS or kube-dns pod to the API server. Their own tries may be a minute apart.
std::vector<Check> api_connections_of(const std::vector<LocalPod>& pods);

}  // namespace dnstrace
