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
  return is_watched(src_port) || is_watched(dst_port);
}

// The quick test that most of a node's traffic fails, without a map look-up.
static __always_inline bool may_be_followed(const union packet_start* start, bool ipv6) {
  const __u8 protocol = plain_protocol(start, ipv6);
  if (!protocol || ports_are_of_interest(src_port_of(start), dst_port_of(start))) return true;
  return settings.probe_target_count && protocol == IPPROTO_TCP && is_opening_syn(tcp_flags_of(start));
}

// Left to itself, the compiler copies the table's address first, and adds the field's offset in a step of its
// own.
static __always_inline __u32 watched_until(const struct dt_control* shared, __u64 port) {
  const struct dt_control* shifted = (void*)(port * sizeof(shared->watched_until[0]));
  asm("%0 += %1" : "+r"(shifted) : "r"(shared));
  return shifted->watched_until[0];
}

static __always_inline const struct dt_control* shared_control(void) {
  // Keeps the compiler from loading the address for each field.
  const struct dt_control* shared = &control;
  barrier_var(shared);
  return shared;
}

static __always_inline bool are_unwatched(__u64 ports) {
  const struct dt_control* shared = shared_control();
  return watched_until(shared, ports & 0xffff) <= shared->tick &&
         watched_until(shared, ports >> 16) <= shared->tick;
}

// All that most packets meet on standby. It passes over a port that NAT chose. False if in doubt.
static __always_inline bool has_unwatched_ports_on_standby(const struct sk_buff* skb, __u32 offset) {
  const __u64 ports = *(const __u32*)(readable_as((__u64)READ(skb, data), standby_bytes_type()) + offset);
  const struct dt_control* shared = shared_control();
  // No less than either, and no more if one was never watched.
  return (watched_until(shared, ports & 0xffff) | watched_until(shared, ports >> 16)) < shared->standby_tick;
}

static __always_inline bool is_unwatched_transport(__u32 protocol, __u64 ports) {
  return (protocol == IPPROTO_UDP || (protocol == IPPROTO_TCP && !settings.probe_target_count)) &&
         are_unwatched(ports);
}

// The same test with no copy, where the kernel allows that. False if in doubt.
static __always_inline bool is_plainly_not_followed(__u64 header) {
  if (!bytes_type()) return false;
  // Volatile, so that the two families' loads are not merged into slower ones.
  const volatile __u8* ip = readable(header);
  const __u32 first_byte = ip[0];
  if (first_byte == IPV4_WITHOUT_OPTIONS) {
    // A first fragment has its ports, and no later one is followed whatever it has in their place.
    const __u32 protocol = ip[9];
    return is_unwatched_transport(protocol, *(const volatile __u32*)(ip + IPV4_SIZE));
  }
  if (first_byte >> 4 != 6) return false;
  const __u64 ports = *(const volatile __u32*)(ip + IPV6_SIZE);
  return is_unwatched_transport(ip[6], ports);
}
