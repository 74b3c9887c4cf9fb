// Reads a namespace's links, addresses and routes.
#pragma once

#include "kernel/netlink.h"
#include "model/node_state.h"

namespace dnstrace {

Result<std::vector<Link>> read_links(const Netns& netns);
Result<std::vector<Address>> read_addresses(const Netns& netns);
Result<std::vector<Route>> read_routes(const Netns& netns);
// The number by which the socket's namespace refers to another one in its links.
std::optional<int32_t> read_nsid(Netlink& netlink, const Netns& other);

// In each table, the most specific route to the address; the main table's comes first.
std::vector<Route> best_routes(const std::vector<Route>& routes, const Address& address);

}  // namespace dnstrace
