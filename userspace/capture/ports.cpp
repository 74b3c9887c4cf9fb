#include "capture/ports.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>

namespace dnstrace {
namespace {

void use_port(dt_control& control, uint16_t port, uint8_t purpose) {
  control.port_uses[htons(port)] = purpose;
  control.watched_until[htons(port)] = UINT32_MAX;
}

}  // namespace

void use_tunnel_port(dt_control& control, uint16_t port, const TunnelType& type) {
  static_assert(kTunnelTypes.size() < 1 << DT_TUNNEL_BITS && Tunnel::ipip == Tunnel{DT_TUNNEL_IPIP} &&
                Tunnel::wireguard == Tunnel{DT_TUNNEL_WIREGUARD} && Tunnel::ipsec == Tunnel{DT_TUNNEL_IPSEC});
  const int options = type.header == TunnelType::Header::geneve ? DT_PORT_HAS_OPTIONS : 0;
  if (port != 0 && control.port_uses[htons(port)] == 0)
    use_port(control, port, static_cast<int>(type.tunnel) << DT_PORT_TUNNEL_SHIFT | options);
}

void set_ports(dt_control& control, const std::vector<uint16_t>& dns_ports) {
  for (const uint16_t port : dns_ports) use_port(control, port, DT_PORT_DNS);
  for (const TunnelType& type : kTunnelTypes) {
    for (const uint16_t port : type.ports) use_tunnel_port(control, port, type);
  }
}

// On standby, the hook for IPv4 sends takes the bytes after the usual header for ports, whatever they are. So
// it must stop at what an ICMP error has there, or any well-formed IP option that the kernel knows.
void watch_look_alikes(dt_control& control) {
  const auto watch = [&](int first_byte, int second_byte) {
    control.watched_until[htons(first_byte << 8 | second_byte)] = UINT32_MAX;
  };
  for (const int type : {ICMP_DEST_UNREACH, ICMP_TIME_EXCEEDED, ICMP_PARAMETERPROB}) {
    for (int code = 0; code <= NR_ICMP_UNREACH; code++) watch(type, code);
  }
  struct Option {
    int type, shortest, longest, step;
  };
  constexpr int kCipso = 134;
  for (const Option option : {Option{IPOPT_RR, 3, 39, 1},
                              {IPOPT_TS, 4, 40, 1},
                              {IPOPT_SECURITY, 11, 11, 1},
                              {IPOPT_LSRR, 3, 39, 4},
                              {kCipso, 8, 40, 1},
                              {IPOPT_SATID, 4, 4, 1},
                              {IPOPT_SSRR, 3, 39, 4},
                              {IPOPT_RA, 4, 4, 1}}) {
    watch(IPOPT_NOP, option.type);
    for (int length = option.shortest; length <= option.longest; length += option.step)
      watch(option.type, length);
  }
  for (const int first : {IPOPT_EOL, IPOPT_NOP}) {
    for (const int second : {IPOPT_EOL, IPOPT_NOP}) watch(first, second);
  }
}

}  // namespace dnstrace
