// A bridge port takes frames for every address, so one that it drops was not just meant for another host.
#pragma once

#include "model/node_state.h"

namespace dnstrace {

// Whether a program dropped the frame as it came to a port, and so before the bridge could flood copies of
// it.
bool is_drop_before_bridging(const Hop& hop, NodeState& node);

}  // namespace dnstrace
