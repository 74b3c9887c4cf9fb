// Reads the tables of iptables-legacy. (libiptc would do it, but is under the GPL.)
#pragma once

#include "kernel/netns.h"
#include "model/node_state.h"

namespace dnstrace {

// Everything in the verdict's table that can drop a packet which enters at its hook.
Result<std::vector<LegacyDrop>> read_legacy_drops(const Netns& netns, const FilterVerdict& verdict);

}  // namespace dnstrace
