// Decides which flows are followed. Ports are in network order.
#pragma once

#include "lib/parse.h"

// Global functions (flows.bpf.c), so that the verifier walks each once.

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

static __always_inline bool ports_are_of_interest(__be16 src_port, __be16 dst_port) {
  return (use_of_port(src_port) | use_of_port(dst_port)) ||
         learned_until[port_index(src_port)] > control.tick ||
         learned_until[port_index(dst_port)] > control.tick;
}

// The quick test that most of a node's traffic fails, without a map look-up.
static __always_inline bool may_be_followed(const union packet_start* start, bool ipv6) {
  const __u8 protocol = plain_protocol(start, ipv6);
  if (!protocol || ports_are_of_interest(src_port_of(start), dst_port_of(start))) return true;
  return settings.probe_target_count && protocol == IPPROTO_TCP && is_opening_syn(tcp_flags_of(start));
}
