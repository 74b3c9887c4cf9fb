// Tells the hooks which ports matter.
#pragma once

#include <vector>

#include "dnstrace/config.h"
#include "model/tunnel.h"

namespace dnstrace {

// Those of DNS, and the usual ones of each kind of tunnel.
void set_ports(dt_control& control, const std::vector<uint16_t>& dns_ports);
// A port that has a use keeps it.
void use_tunnel_port(dt_control& control, uint16_t port, const TunnelType& type);
// On standby, makes the hook for IPv4 sends look closer at packets whose ports are not where it expects them.
void watch_look_alikes(dt_control& control);

}  // namespace dnstrace
