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
  TUNNEL_HEADER_SIZE = 8,
  NEXT_HOP_BY_HOP = 0,
  NEXT_ROUTING = 43,
  NEXT_FRAGMENT = 44,
  NEXT_ICMPV6 = 58,
  NEXT_DESTINATION = 60,
  TCP_SYN = 0x02,
  TCP_ACK = 0x10,
  MAX_LAYERS = 3,
  MAX_EXTENSION_HEADERS = 3,
};

struct parsed {
  struct dt_headers headers;
  __u64 cursor;      // the next header; after a successful parse, the payload
  __u64 linear_end;  // what lies beyond is in page fragments
  __u64 packet_end;
};

// The start of any transport header.
union transport {
  __u8 bytes[16];
  __be16 halves[8];
  __be32 words[4];
};

static __always_inline bool is_icmp_error(__u8 protocol, __u8 type) {
  if (protocol == IPPROTO_ICMP) return type == 3 || type == 11 || type == 12;
  return protocol == NEXT_ICMPV6 && type >= 1 && type <= 4;
}

static __always_inline bool is_extension_header(__u8 protocol) {
  return protocol == NEXT_HOP_BY_HOP || protocol == NEXT_ROUTING || protocol == NEXT_FRAGMENT ||
         protocol == NEXT_DESTINATION;
}

// Global, so that the verifier walks it once. Returns the bytes skipped, shifted left by 16, the
// DT_FRAGMENT flag shifted by 8, and the protocol; or zero for a fragment that is not the first.
__u32 skip_extension_headers(__u64 start, __u32 protocol);

static __always_inline bool parse_network(struct parsed* parsed, bool length_is_set) {
  struct dt_headers* headers = &parsed->headers;
  union {
    __u8 bytes[IPV6_SIZE];
    __be16 halves[IPV6_SIZE / 2];
    __be32 words[IPV6_SIZE / 4];
    __u64 longs[IPV6_SIZE / 8];
  } ip;
  if (bpf_probe_read_kernel(&ip, sizeof(ip), (void*)parsed->cursor)) return false;

  __u64 length = 0;
  const __u64 start = parsed->cursor;
  if (ip.bytes[0] >> 4 == 4) {
    const __u16 fragment = bpf_ntohs(ip.halves[3]);
    if (fragment & 0x1fff) return false;
    headers->flags = (headers->flags & ~DT_IPV6) | ((fragment >> 13) & 1) * DT_FRAGMENT;
    headers->protocol = ip.bytes[9];
    headers->ip_id = ip.halves[2];
    headers->src = (union dt_address){.words = {0, 0}};
    headers->dst = (union dt_address){.words = {0, 0}};
    headers->src.v4 = ip.words[3];
    headers->dst.v4 = ip.words[4];
    length = bpf_ntohs(ip.halves[1]);
    parsed->cursor += (__u64)(ip.bytes[0] & 0xf) * 4;
  } else if (ip.bytes[0] >> 4 == 6) {
    __u32 skipped = ip.bytes[6];
    if (ip.bytes[6] != IPPROTO_UDP) skipped = skip_extension_headers(start + IPV6_SIZE, ip.bytes[6]);
    headers->flags |= DT_IPV6 | (__u8)(skipped >> 8);
    headers->protocol = (__u8)skipped;
    headers->ip_id = 0;
    headers->src = (union dt_address){.words = {ip.longs[1], ip.longs[2]}};
    headers->dst = (union dt_address){.words = {ip.longs[3], ip.longs[4]}};
    if (ip.halves[2]) length = bpf_ntohs(ip.halves[2]) + IPV6_SIZE;
    parsed->cursor += IPV6_SIZE + (skipped >> 16);
  } else {
    return false;
  }
  // Short frames are padded, so the IP header knows best; but BIG TCP leaves its length zero.
  if (length_is_set && length) parsed->packet_end = start + length;
  return true;
}

static __always_inline void keep_as_outer(struct dt_headers* headers) {
  if (headers->flags & DT_ICMP_ERROR) return;
  headers->outer_src = headers->src;
  headers->outer_dst = headers->dst;
  headers->flags = (headers->flags & ~DT_OUTER_IPV6) | (headers->flags & DT_IPV6) * DT_OUTER_IPV6;
}

enum layer { LAYER_OTHER, LAYER_INNERMOST, LAYER_WRAPPER };

static __always_inline enum layer parse_udp(struct parsed* parsed, const union transport* udp) {
  struct dt_headers* headers = &parsed->headers;
  const __u8 use = use_of_port(bpf_ntohs(udp->halves[1]));
  parsed->cursor += UDP_SIZE;
  if (use == DT_PORT_VXLAN || use == DT_PORT_GENEVE) {
    // Geneve's options are skipped by their total length: Mizar's cannot be walked one by one.
    const __u64 options = use == DT_PORT_GENEVE ? (udp->bytes[UDP_SIZE] & 0x3f) * 4 : 0;
    const __u64 frame = parsed->cursor + TUNNEL_HEADER_SIZE + options;
    const __u16 type = bpf_ntohs(PEEK(__be16, frame, ETHERNET_SIZE - 2));
    // A client may own a tunnel's port number, so what does not look like a tunnel is plain UDP.
    if ((type == ETHERTYPE_IPV4 || type == ETHERTYPE_IPV6) &&
        !(use_of_port(bpf_ntohs(udp->halves[0])) & DT_PORT_DNS)) {
      headers->tunnel = use == DT_PORT_GENEVE ? DT_TUNNEL_GENEVE : DT_TUNNEL_VXLAN;
      parsed->cursor = frame + ETHERNET_SIZE;
      return LAYER_WRAPPER;
    }
  }
  headers->payload_size = (__u16)(bpf_ntohs(udp->halves[2]) - UDP_SIZE);
  headers->seq = parsed->cursor + 4 <= parsed->linear_end ? bpf_ntohl(udp->words[2]) : 0;
  return LAYER_INNERMOST;
}

static __always_inline enum layer parse_transport(struct parsed* parsed) {
  struct dt_headers* headers = &parsed->headers;
  const __u8 protocol = headers->protocol;
  if (protocol == IPPROTO_IPIP || protocol == IPPROTO_IPV6) {
    headers->tunnel = DT_TUNNEL_IPIP;
    keep_as_outer(headers);
    return LAYER_WRAPPER;
  }

  union transport start;
  if (bpf_probe_read_kernel(&start, sizeof(start), (void*)parsed->cursor)) return LAYER_OTHER;
  headers->src_port = bpf_ntohs(start.halves[0]);
  headers->dst_port = bpf_ntohs(start.halves[1]);
  if (protocol == IPPROTO_UDP) {
    const enum layer layer = parse_udp(parsed, &start);
    if (layer == LAYER_WRAPPER) keep_as_outer(headers);
    return layer;
  }
  if (protocol == IPPROTO_TCP) {
    headers->seq = bpf_ntohl(start.words[1]);
    headers->ack = bpf_ntohl(start.words[2]);
    headers->tcp_flags = start.bytes[13];
    parsed->cursor += (__u64)(start.bytes[12] >> 4) * 4;
    headers->payload_size = parsed->packet_end > parsed->cursor ? parsed->packet_end - parsed->cursor : 0;
    return LAYER_INNERMOST;
  }
  if (!is_icmp_error(protocol, start.bytes[0])) return LAYER_OTHER;
  keep_as_outer(headers);
  headers->flags |= DT_ICMP_ERROR;
  headers->icmp_type = start.bytes[0];
  headers->icmp_code = start.bytes[1];
  parsed->cursor += ICMP_SIZE;
  // An error may quote as little as eight bytes, and what follows them is not the packet's.
  if (parsed->packet_end < parsed->linear_end) parsed->linear_end = parsed->packet_end;
  return LAYER_WRAPPER;
}

// `length_is_set` is false for a packet whose outermost IP header is still being filled in.
static __always_inline bool parse_packet(struct parsed* parsed, bool length_is_set) {
#pragma nounroll
  for (int depth = 0; depth < MAX_LAYERS; depth++) {
    if (!parse_network(parsed, length_is_set || depth > 0)) return false;
    const enum layer layer = parse_transport(parsed);
    if (layer != LAYER_WRAPPER) return layer == LAYER_INNERMOST;
  }
  return false;
}
