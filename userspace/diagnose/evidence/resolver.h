// Blames a pod's resolv.conf.
#pragma once

#include "model/exchange.h"

namespace dnstrace {

struct WrongNameserver {
  std::string pod;
  bool on_host_network = false;
  Address asked;
  bool is_nodes = false;  // the node's resolv.conf names it too
  Address cluster_dns;

  // `consequence` says why the query failed for it.
  Finding finding(std::string_view consequence) const;
};

// "set the pod's dnsPolicy to ClusterFirst"
std::string dns_policy_fix(bool on_host_network);

}  // namespace dnstrace
