// Decides which TCP connections are probes.
#pragma once

#include "model/node_state.h"
#include "model/settings.h"

namespace dnstrace {

bool is_probe_target(const VerdictSettings& settings, const Endpoint& destination);
// The kubelet, or a program that holds one.
bool is_kubelet(const Process& process);
// Whether the connection is a probe, by who opens it and to where.
bool is_probe(const SocketEvent& connect, const VerdictSettings& settings, NodeState& node);

}  // namespace dnstrace
