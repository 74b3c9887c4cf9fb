#pragma once

#include "model/node_state.h"

namespace dnstrace {

// The network plugin and kube-proxy's mode, as far as the node shows them: {"Calico VXLAN", "kube-proxy
// iptables"}.
std::vector<std::string> detect_data_path(NodeState& node, Time now);

}  // namespace dnstrace
