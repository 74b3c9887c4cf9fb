// Reads a namespace's links, addresses, routes and the like.
#pragma once

#include "kernel/netlink.h"
#include "model/node_state.h"

namespace dnstrace {

// With their addresses.
Result<std::vector<Link>> read_links(const Netns& netns);
Result<std::vector<Address>> read_addresses(const Netns& netns);
Result<std::vector<Route>> read_routes(const Netns& netns);
Result<std::vector<PolicyRule>> read_policy_rules(const Netns& netns);
Result<std::vector<NeighbourTable>> read_neighbour_tables(const Netns& netns);
// The filters and tcx programs on one side of a device, but for dnstrace's own.
Result<std::vector<Program>> read_tc_programs(const Netns& netns, uint32_t ifindex, bool ingress);
// The number by which the socket's namespace refers to another one in its links.
std::optional<int32_t> read_nsid(Netlink& netlink, const Netns& other);

struct LinkAddress {
  uint32_t ifindex = 0;
  Prefix prefix;
};

// For dumps and notifications alike. Each gives nothing for a family other than IPv4 and IPv6.
std::optional<Link> parse_link(const NetlinkMessage& message);
std::optional<LinkAddress> parse_address(const NetlinkMessage& message);
std::optional<Route> parse_route(const NetlinkMessage& message);
std::optional<PolicyRule> parse_policy_rule(const NetlinkMessage& message);

// For dumps. Each gives nothing for a message that only accompanies the items.
std::optional<NeighbourTable> parse_neighbour_table(const NetlinkMessage& message);
std::optional<Program> parse_tc_filter(const NetlinkMessage& message);

}  // namespace dnstrace
