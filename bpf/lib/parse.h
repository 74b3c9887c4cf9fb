// Reads a packet's innermost headers.
#pragma once

#include "lib/layers.h"

enum { TRANSPORT_START_SIZE = 16 };

struct parsed {
  struct dt_headers headers;
  __u64 payload;
  __u64 linear_end;  // what lies beyond is in page fragments
  __u64 packet_end;
};

// An IP header of the usual size, and the start of the transport header after it.
union packet_start {
  __u8 bytes[IPV6_SIZE + TRANSPORT_START_SIZE];
  __be16 halves[(IPV6_SIZE + TRANSPORT_START_SIZE) / 2];
  __be32 words[(IPV6_SIZE + TRANSPORT_START_SIZE) / 4];
  __u64 longs[(IPV6_SIZE + TRANSPORT_START_SIZE) / 8];
  union dt_datagram datagram;
};

// After this, the transport header is at IPV6_SIZE for either family.
static __always_inline void read_start(union packet_start* start, __u64 address, bool ipv6) {
  if (ipv6) {
    copy_words(start, address, sizeof(*start));
    return;
  }
  copy_words(start, address, IPV6_SIZE);
#pragma unroll
  for (int i = 0; i < TRANSPORT_START_SIZE / 4; i++)
    start->words[IPV6_SIZE / 4 + i] = start->words[IPV4_SIZE / 4 + i];
}

static __always_inline __be16 src_port_of(const union packet_start* start) {
  return start->halves[IPV6_SIZE / 2];
}

static __always_inline __be16 dst_port_of(const union packet_start* start) {
  return start->halves[IPV6_SIZE / 2 + 1];
}

static __always_inline __u8 tcp_flags_of(const union packet_start* start) {
  return start->bytes[IPV6_SIZE + 13];
}

// UDP or TCP if that follows an IP header of the usual size, in a packet that is whole; else zero.
static __always_inline __u8 plain_protocol(const union packet_start* start, bool ipv6) {
  if (!ipv6 && (start->bytes[0] != IPV4_WITHOUT_OPTIONS || (start->halves[3] & bpf_htons(0x3fff)))) return 0;
  const __u8 protocol = start->bytes[ipv6 ? 6 : 9];
  return protocol == IPPROTO_UDP || protocol == IPPROTO_TCP ? protocol : 0;
}

static __always_inline bool read_addresses(const union packet_start* ip, union dt_address* src,
                                           union dt_address* dst) {
  if (ip->bytes[0] >> 4 == 6) {
    *src = (union dt_address){.words = {ip->longs[1], ip->longs[2]}};
    *dst = (union dt_address){.words = {ip->longs[3], ip->longs[4]}};
    return true;
  }
  src->v4 = ip->words[3];
  dst->v4 = ip->words[4];
  return false;
}

static __always_inline bool read_addresses_at(__u64 header, union dt_address* src, union dt_address* dst) {
  union packet_start start;
  bpf_probe_read_kernel(&start, IPV6_SIZE, (void*)header);
  return read_addresses(&start, src, dst);
}

// `headers.protocol` and `packet_end` are set already.
static __always_inline void parse_transport(struct parsed* parsed, const union packet_start* start,
                                            __u64 address) {
  struct dt_headers* headers = &parsed->headers;
  const __be32* words = &start->words[IPV6_SIZE / 4];
  headers->src_port = src_port_of(start);
  headers->dst_port = dst_port_of(start);
  if (headers->protocol == IPPROTO_UDP) {
    parsed->payload = address + UDP_SIZE;
    headers->payload_size = (__u16)((bpf_ntohl(words[1]) >> 16) - UDP_SIZE);
    if (parsed->payload + 4 <= parsed->linear_end) headers->seq = bpf_ntohl(words[2]);
    return;
  }
  headers->seq = bpf_ntohl(words[1]);
  headers->ack = bpf_ntohl(words[2]);
  headers->tcp_flags = tcp_flags_of(start);
  parsed->payload = address + (__u64)(start->bytes[IPV6_SIZE + 12] >> 4) * 4;
  if (parsed->packet_end > parsed->payload) headers->payload_size = parsed->packet_end - parsed->payload;
}

// For all but plain packets. Leaves the innermost headers in `start`, and returns where they are.
static __always_inline union layers unwrap(struct parsed* parsed, union packet_start* start, __u64 address) {
  struct dt_headers* headers = &parsed->headers;
  const union layers layers = {find_layers(address)};
  if (!layers.found) return layers;
  headers->protocol = layers.protocol;
  headers->tunnel = layers.tunnel;
  headers->flags = layers.fragment * DT_FRAGMENT;
  if (layers.network) {
    bpf_probe_read_kernel(start, IPV6_SIZE, (void*)(address + layers.outer));
    headers->flags |= read_addresses(start, &headers->outer_src, &headers->outer_dst) * DT_OUTER_IPV6;
  }
  if (layers.icmp) {
    headers->flags |= DT_ICMP_ERROR;
    bpf_probe_read_kernel(&headers->icmp_type, 2, (void*)(address + layers.icmp));
  }
  bpf_probe_read_kernel(start, IPV6_SIZE, (void*)(address + layers.network));
  bpf_probe_read_kernel(&start->bytes[IPV6_SIZE], TRANSPORT_START_SIZE, (void*)(address + layers.transport));
  return layers;
}

// `parsed` is zero but for its bounds. `length_is_set` is false for a packet whose outermost IP header is
// still being filled in.
static __always_inline bool parse_packet(struct parsed* parsed, union packet_start* start, __u64 address,
                                         bool ipv6, bool length_is_set) {
  struct dt_headers* headers = &parsed->headers;
  __u64 transport = address + (ipv6 ? IPV6_SIZE : IPV4_SIZE);
  headers->protocol = plain_protocol(start, ipv6);
  if (!headers->protocol || use_of_port(dst_port_of(start)) > DT_PORT_DNS) {
    const union layers layers = unwrap(parsed, start, address);
    if (!layers.found) return false;
    transport = address + layers.transport;
    address += layers.network;
    length_is_set |= layers.network != 0;
  }

  // Short frames are padded, so the IP header knows best; but BIG TCP leaves its length zero.
  if (read_addresses(start, &headers->src, &headers->dst)) {
    headers->flags |= DT_IPV6;
    if (length_is_set && start->halves[2])
      parsed->packet_end = address + IPV6_SIZE + bpf_ntohs(start->halves[2]);
  } else {
    headers->ip_id = start->halves[2];
    if (length_is_set && start->halves[1]) parsed->packet_end = address + bpf_ntohs(start->halves[1]);
  }
  // Some drivers leave the headers in a page, and what lies past the linear part is an earlier packet's. Such
  // a packet is first seen when it leaves or is delivered, by when the IP layer has pulled them in.
  if (transport + UDP_SIZE > parsed->linear_end) return false;
  parse_transport(parsed, start, transport);
  return true;
}
