// Reads what a namespace knows below IP: neighbours, tunnels' forwarding entries, and bridges' VLANs.
#pragma once

#include "kernel/netlink.h"
#include "model/network.h"

namespace dnstrace {

Result<std::vector<Neighbour>> read_neighbours(const Netns& netns);
Result<std::vector<Neighbour>> read_tunnel_peers(const Netns& netns);
Result<std::vector<PortVlans>> read_port_vlans(const Netns& netns);

// Nothing for an entry without an address, such as a bridge's own.
std::optional<Neighbour> parse_neighbour(const NetlinkMessage& message);
std::optional<PortVlans> parse_port_vlans(const NetlinkMessage& message);

}  // namespace dnstrace
