// What container runtimes and the kubelet write about a pod. The parsers trust none of it.
#pragma once

#include <vector>

#include "base/result.h"
#include "model/address.h"

namespace dnstrace {

struct Sandbox {
  std::string pod;  // "NS/NAME"; empty if the file is not about a pod
  std::string uid;
  std::string id;     // the runtime's
  std::string netns;  // a path on the host; empty on the host's network, or if the file gives none
  std::vector<Address> addresses;
  std::string resolv_conf;  // a path on the host
};

// A file of /var/lib/cni/results.
Result<Sandbox> parse_cni_result(std::string_view text);
// containerd's or CRI-O's config.json.
Result<Sandbox> parse_bundle(std::string_view text);
// The name of a folder in /var/log/pods, or of a file in /var/log/containers.
Sandbox parse_log_name(std::string_view name);
// /proc/PID/cgroup, v1 or v2, with either driver. It gives the `uid` and the container's `id`.
Sandbox parse_cgroups(std::string_view text);

}  // namespace dnstrace
