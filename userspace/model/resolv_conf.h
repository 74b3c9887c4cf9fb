#pragma once

#include <vector>

#include "model/address.h"

namespace dnstrace {

struct Nameserver {
  Endpoint endpoint;
  std::string scope;  // the device of a link-local IPv6 address

  // "10.0.0.1", "10.0.0.1:5353" or "fe80::1%eth0"
  static std::optional<Nameserver> parse(std::string_view text);
  // Without the port.
  std::string to_string() const { return endpoint.address.to_string() + (scope.empty() ? "" : "%" + scope); }
};

struct ResolvConf {
  std::string file;
  std::vector<Nameserver> servers;
  std::vector<std::string> search;  // without the last dot
  unsigned ndots = 1;
  std::vector<std::string> problems;  // each names the file

  static ResolvConf parse(std::string_view text, const std::string& file);

  bool names(const Address& address) const;
  // "cluster.local", if the search list is one that a kubelet wrote for cluster DNS; else empty.
  std::string cluster_domain() const;
  // What the C library would ask for, in its order.
  std::vector<std::string> names_to_try(const std::string& name) const;
};

}  // namespace dnstrace
