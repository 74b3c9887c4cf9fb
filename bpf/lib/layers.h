// Finds the innermost UDP or TCP header of a packet, behind tunnels and inside ICMP errors.
#pragma once

#include "lib/hook.h"

enum {
  ETHERTYPE_IPV4 = 0x0800,
  ETHERTYPE_IPV6 = 0x86dd,
  ETHERTYPE_VLAN = 0x8100,
  ETHERTYPE_QINQ = 0x88a8,
  ETHERNET_SIZE = 14,
  VLAN_TAG_SIZE = 4,
  IPV4_SIZE = 20,
  IPV6_SIZE = 40,
  UDP_SIZE = 8,
  ICMP_SIZE = 8,
  IPV4_WITHOUT_OPTIONS = 0x45,
  NEXT_ICMPV6 = 58,
  TCP_SYN = 0x02,
  TCP_RST = 0x04,
  TCP_ACK = 0x10,
};

// Offsets from the outermost IP header. It fits one register, as a global function's result must.
union layers {
  __u64 found;  // zero if the packet holds no UDP or TCP header
  struct {
    __u64 network : 12;
    __u64 transport : 12;
    __u64 outer : 12;  // the IP header of the ICMP error, or else of the tunnel
    __u64 icmp : 12;   // zero if there is none
    __u64 protocol : 8;
    __u64 tunnel : DT_TUNNEL_BITS;
    __u64 fragment : 1;
  };
};

static __always_inline bool is_icmp_error(__u8 protocol, __u8 type) {
  if (protocol == IPPROTO_ICMP) return type == 3 || type == 11 || type == 12;
  return protocol == NEXT_ICMPV6 && type >= 1 && type <= 4;
}

static __always_inline bool is_encrypted_tunnel(__u32 tunnel) {
  return tunnel == DT_TUNNEL_WIREGUARD || tunnel == DT_TUNNEL_IPSEC;
}

static __always_inline __u32 tunnel_on_port(__u32 port) {
  return use_of_port(port) >> DT_PORT_TUNNEL_SHIFT;
}

// Global functions (layers.bpf.c). The first returns a `union layers`.
__u64 find_layers(__u64 start);
__u32 measure_ip_header(__u64 start);
