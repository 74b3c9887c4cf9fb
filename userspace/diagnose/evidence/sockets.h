// Words and evidence for a server's socket.
#pragma once

#include "diagnose/case.h"

namespace dnstrace {

std::string list_sockets(const Case& facts, NetnsId netns);
Evidence socket_evidence(const Case& facts, const Endpoint& endpoint, std::string_view process);
// A finding about a server that took the request, with its socket where that is in view.
Finding blame_server(const Case& facts, std::string explanation, std::string fix);

}  // namespace dnstrace
