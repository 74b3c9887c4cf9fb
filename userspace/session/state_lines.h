// The words in which a recording keeps each item of the node's state.
#pragma once

#include "model/node_state.h"

namespace dnstrace {

std::string line_of(const NeighbourTable& table);
std::string line_of(const IpvsService& service);
std::string line_of(const IpvsFlow& flow);
std::string line_of(const Program& program);
std::string line_of(const Rule& rule);
std::string line_of(const RuleMatch& match);
std::string line_of(const Neighbour& neighbour);
std::string line_of(const PortVlans& port);
std::string line_of(const NetfilterQueue& queue);
std::string line_of(const WireGuardPeer& peer);
std::string line_of(const IpsecPolicy& policy);
std::string line_of(const IpsecState& state);

}  // namespace dnstrace
