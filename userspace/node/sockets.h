// Who listens in a namespace.
#pragma once

#include <iosfwd>
#include <map>

#include "kernel/netns.h"
#include "model/node_state.h"

namespace dnstrace {

// `pids` are the processes that may own the sockets.
Result<std::vector<Listener>> read_listeners(const Netns& netns, Protocol protocol,
                                             const std::vector<uint32_t>& pids);
// The name of the process that holds the socket; empty if none of them does.
std::string owner_of_socket(uint64_t inode, const std::vector<uint32_t>& pids);
// Adds the listeners in /proc/net/tcp or its like, by what a descriptor's link would say: "socket:[INODE]".
void parse_socket_table(std::istream& file, Protocol protocol, std::map<std::string, Listener>& by_link);

}  // namespace dnstrace
