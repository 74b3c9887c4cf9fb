// Each step is a global function, which the verifier walks once and not for every way of reaching it.
#include "lib/layers.h"

enum {
  NEXT_HOP_BY_HOP = 0,
  NEXT_ROUTING = 43,
  NEXT_FRAGMENT = 44,
  NEXT_DESTINATION = 60,
  TUNNEL_HEADER_SIZE = 8,
  MAX_LAYERS = 3,
  MAX_EXTENSION_HEADERS = 3,
  MAX_OFFSET = 4095,
};

static __always_inline bool is_extension_header(__u8 protocol) {
  return protocol == NEXT_HOP_BY_HOP || protocol == NEXT_ROUTING || protocol == NEXT_FRAGMENT ||
         protocol == NEXT_DESTINATION;
}

// Returns the header's size shifted left by 16, a fragment bit shifted by 8, and the next protocol; or zero
// for what is not IP, and for a fragment that is not the first.
__noinline __u32 measure_ip_header(__u64 start) {
  __u8 ip[12];
  if (bpf_probe_read_kernel(ip, sizeof(ip), (void*)start)) return 0;
  if (ip[0] >> 4 == 4) {
    if ((ip[6] & 0x1f) || ip[7]) return 0;
    return (ip[0] & 0xf) * 4 << 16 | ((ip[6] >> 5) & 1) << 8 | ip[9];
  }
  if (ip[0] >> 4 != 6) return 0;

  __u32 size = IPV6_SIZE;
  __u32 protocol = ip[6];
  __u32 fragment = 0;
  for (int i = 0; i < MAX_EXTENSION_HEADERS && is_extension_header(protocol); i++) {
    const __u32 header = bpf_ntohl(PEEK(__be32, start, size));
    if (protocol == NEXT_FRAGMENT) {
      if (header & 0xfff8) return 0;
      fragment = 1;
      size += 8;
    } else {
      size += (((header >> 16) & 0xff) + 1) * 8;
    }
    protocol = header >> 24;
  }
  return size << 16 | fragment << 8 | protocol;
}

// Returns the distance from a UDP header to the IP header inside, shifted left by 8, and the tunnel's number;
// or zero for plain UDP.
__noinline __u32 measure_tunnel(__u64 start) {
  __u8 udp[UDP_SIZE + 4] __attribute__((aligned(4)));
  bpf_probe_read_kernel(udp, sizeof(udp), (void*)start);
  const __be16* ports = (const __be16*)udp;
  const __u8 use = use_of_port(ports[1]);
  // A client may own a tunnel's port number.
  if (use <= DT_PORT_DNS || (use_of_port(ports[0]) & DT_PORT_DNS)) return 0;
  if (is_encrypted_tunnel(use >> DT_PORT_TUNNEL_SHIFT)) return 0;
  // Geneve's options are skipped by their total length: Mizar's cannot be walked one by one.
  const __u32 options = use & DT_PORT_HAS_OPTIONS ? (udp[UDP_SIZE] & 0x3f) * 4 : 0;
  const __u32 size = UDP_SIZE + TUNNEL_HEADER_SIZE + options + ETHERNET_SIZE;
  const __u16 type = bpf_ntohs(PEEK(__be16, start, size - 2));
  if (type != ETHERTYPE_IPV4 && type != ETHERTYPE_IPV6) return 0;
  return size << 8 | use >> DT_PORT_TUNNEL_SHIFT;
}

// Reads the layer at `network`. Sets `protocol` if it is the innermost, and else moves `network` inwards.
__noinline __u64 open_layer(__u64 start, __u64 so_far) {
  union layers layers = {so_far};
  const __u32 ip = measure_ip_header(start + layers.network);
  const __u8 protocol = ip;
  const __u32 transport = layers.network + (ip >> 16);
  if (!ip || transport > MAX_OFFSET / 2) return 0;
  layers.fragment |= (ip >> 8) & 1;
  layers.transport = transport;

  __u32 wrapper = protocol == IPPROTO_UDP ? measure_tunnel(start + transport) : 0;
  if (protocol == IPPROTO_IPIP || protocol == IPPROTO_IPV6) wrapper = DT_TUNNEL_IPIP;
  if (!wrapper && (protocol == IPPROTO_UDP || protocol == IPPROTO_TCP)) {
    layers.protocol = protocol;
    return layers.found;
  }
  if (!layers.icmp) layers.outer = layers.network;
  if (wrapper) {
    layers.tunnel = wrapper;
    layers.network = transport + (wrapper >> 8);
  } else if (is_icmp_error(protocol, PEEK(__u8, start, transport))) {
    layers.icmp = transport;
    layers.network = transport + ICMP_SIZE;
  } else {
    return 0;
  }
  return layers.found;
}

__noinline __u64 find_layers(__u64 start) {
  union layers layers = {};
  for (int depth = 0; depth < MAX_LAYERS; depth++) {
    layers.found = open_layer(start, layers.found);
    if (!layers.found || layers.protocol) return layers.found;
  }
  return 0;
}
