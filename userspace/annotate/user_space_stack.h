// Pods such as gVisor's read their packets from a packet socket, and the kernel's own stack then refuses each
// one.
#pragma once

#include "model/node_state.h"

namespace dnstrace {

// Whether the hop is such a refusal, which loses nothing.
bool is_refusal_beside_sandbox(const Hop& hop, NodeState& node);

// The delivery that such a drop stands for.
PacketEvent as_sandbox_delivery(const PacketEvent& event);

}  // namespace dnstrace
