// What the kubelet tells its pods about DNS.
#pragma once

#include "kernel/root.h"
#include "model/pod.h"

namespace dnstrace {

// A KubeletConfiguration, in YAML or JSON. What it does not set stays as it is in `dns`.
Status parse_kubelet_config(std::string_view text, ClusterDns& dns);
Status parse_kubelet_flags(const std::vector<std::string>& words, ClusterDns& dns);
// The words in a file of flags, such as MicroK8s keeps, without its comments.
std::vector<std::string> words_of_flags(std::string_view flags);

// From the running kubelet's flags and files, or else from where distributions keep them.
ClusterDns read_kubelet_config(const Root& host, const std::vector<uint32_t>& node_pids);

}  // namespace dnstrace
