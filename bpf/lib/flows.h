// Decides which flows are followed.
#pragma once

#include "lib/parse.h"

// Global functions (flows.bpf.c), so that the verifier walks each once. Ports are in host order.

// The dt_role of a packet with these ports, or zero.
__u32 role_of_ports(__u32 src_port, __u32 dst_port, __u32 protocol);
// Follows both directions of the flow that a packet with this role belongs to.
int learn_flow(__u32 src_port, __u32 dst_port, __u32 protocol, __u32 role);
int is_probe_target(__u64 address_high, __u64 address_low, __u32 port, __u32 ipv6);

static __always_inline bool is_probe_destination(const struct dt_headers* headers) {
  return settings.probe_target_count && is_probe_target(headers->dst.words[0], headers->dst.words[1],
                                                        headers->dst_port, headers->flags & DT_IPV6);
}

static __always_inline bool is_opening_syn(__u8 tcp_flags) {
  return (tcp_flags & (TCP_SYN | TCP_ACK)) == TCP_SYN;
}

static __always_inline bool ports_are_of_interest(__u16 src_port, __u16 dst_port) {
  return (use_of_port(src_port) | use_of_port(dst_port)) ||
         learned_until[port_index(src_port)] > control.tick ||
         learned_until[port_index(dst_port)] > control.tick;
}

// The quick test that most of a node's traffic fails: one read, and no map look-up.
static __always_inline bool may_be_followed(__u64 network_header, bool ipv6) {
  __u16 ip[IPV6_SIZE / 2 + 4] __attribute__((aligned(8)));
  const __u8* bytes = (const __u8*)ip;
  __u8 protocol;
  __u16 src_port;
  __u16 dst_port;
  if (ipv6) {
    bpf_probe_read_kernel(ip, IPV6_SIZE + 8, (void*)network_header);
    protocol = bytes[6];
    src_port = ip[IPV6_SIZE / 2];
    dst_port = ip[IPV6_SIZE / 2 + 1];
  } else {
    bpf_probe_read_kernel(ip, IPV4_SIZE + 4, (void*)network_header);
    if (bytes[0] != 0x45) return true;
    protocol = bytes[9];
    src_port = ip[IPV4_SIZE / 2];
    dst_port = ip[IPV4_SIZE / 2 + 1];
  }
  if (protocol != IPPROTO_UDP && protocol != IPPROTO_TCP) return true;
  if (ports_are_of_interest(bpf_ntohs(src_port), bpf_ntohs(dst_port))) return true;
  return settings.probe_target_count && protocol == IPPROTO_TCP &&
         is_opening_syn(PEEK(__u8, network_header, (ipv6 ? IPV6_SIZE : IPV4_SIZE) + 13));
}
