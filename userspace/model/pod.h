#pragma once

#include "base/time.h"
#include "model/rules.h"

namespace dnstrace {

// A pod of this node.
struct LocalPod {
  std::string name;  // "NS/NAME"
  NetnsId netns = 0;
  bool on_host_network = false;
  std::vector<Address> addresses;
  std::vector<uint32_t> pids;
  // Paths on the host, where the runtime's files give them.
  std::string netns_file;
  std::string resolv_conf_file;
  Duration netns_made{};  // with `netns_file`, by the wall clock
};

inline std::vector<std::string> names_of(const std::vector<LocalPod>& pods) {
  std::vector<std::string> names;
  names.reserve(pods.size());
  for (const LocalPod& pod : pods) names.push_back(pod.name);
  return names;
}

// Where the cluster's DNS is.
struct ClusterDns {
  std::vector<Address> addresses;
  std::string domain;
  std::string source;  // the file that says so
};

// The DNS servers that Kubernetes ships, by their processes' names. bpf/probes/socket.bpf.c has them too.
inline bool is_dns_server(std::string_view process) {
  return process == "coredns" || process == "kube-dns" || process == "node-cache";
}

// "shop" of "shop/cart".
inline std::string_view namespace_of_pod(std::string_view pod) {
  return pod.substr(0, pod.find('/'));
}

}  // namespace dnstrace
