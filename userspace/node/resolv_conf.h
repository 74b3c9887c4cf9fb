#pragma once

#include <vector>

#include "model/address.h"

namespace dnstrace {

struct ResolvConf {
  std::vector<Address> servers;
  bool searches_cluster = false;  // it has a search domain like svc.cluster.local
};

ResolvConf parse_resolv_conf(std::string_view text);
// Reads ROOT/PATH. The root may be a pod's: links cannot lead out of it, and only a regular
// file is opened. Empty if there is none.
ResolvConf read_resolv_conf(const std::string& root, const std::string& path = "etc/resolv.conf");

}  // namespace dnstrace
