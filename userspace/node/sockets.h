// Who listens in a namespace.
#pragma once

#include <map>

#include "kernel/netns.h"
#include "model/node_state.h"

namespace dnstrace {

// `pids` are the processes that may own the sockets.
Result<std::vector<Listener>> read_listeners(const Netns& netns, Protocol protocol,
                                             const std::vector<uint32_t>& pids);

}  // namespace dnstrace
