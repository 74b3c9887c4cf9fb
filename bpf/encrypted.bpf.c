#include "lib/encrypted.h"

enum { MAX_HANDSHAKE_NS = 1000000000 };

__noinline __u64 read_outer(__u64 header, __u32 by_wireguard) {
  const __u32 ip = measure_ip_header(header);
  const __u8 protocol = ip;
  if (protocol != IPPROTO_ESP && protocol != IPPROTO_UDP) return 0;
  __u32 words[5];
  bpf_probe_read_kernel(words, sizeof(words), (void*)(header + (ip >> 16)));
  union outer outer = {};
  outer.tunnel = DT_TUNNEL_IPSEC;
  outer.id = outer_id_of(words[0], words[1]);
  if (protocol == IPPROTO_ESP) return outer.found;

  const __be16* ports = (const __be16*)words;
  outer.dst_port = ports[1];
  if (tunnel_on_port(ports[0]) == DT_TUNNEL_IPSEC || tunnel_on_port(ports[1]) == DT_TUNNEL_IPSEC) {
    // A key exchange on the same port has zeros in place of the session's number, and a keepalive is one
    // byte.
    outer.id = outer_id_of(words[2], words[3]);
    return words[2] && bpf_ntohs(ports[2]) > 2 * UDP_SIZE ? outer.found : 0;
  }
  outer.tunnel = DT_TUNNEL_WIREGUARD;
  outer.id = outer_id_of(words[3], words[4]);
  if (by_wireguard) return words[2] == WIREGUARD_DATA ? outer.found : 0;
  // The lower types are for handshakes.
  return tunnel_on_port(ports[1]) == DT_TUNNEL_WIREGUARD && words[2] - 1 < WIREGUARD_DATA ? outer.found : 0;
}

__noinline int follow_outer(__u64 skb, __u64 header, __u32 site) {
  struct dt_packet_slot* slot = slot_for((void*)skb);
  struct dt_encrypted_slot* inner = encrypted_slot_for((void*)skb);
  struct dt_headers* headers = &inner->headers;
  const bool by_wireguard = headers->tunnel == DT_TUNNEL_WIREGUARD;
  union outer outer = {read_outer(header, by_wireguard)};
  // WireGuard looks for a route to its peer before it adds the outer headers.
  const bool has_no_route =
      by_wireguard && !inner->outer_id && site == DT_SITE_DROP && PEEK(__u32, header, 0) == WIREGUARD_DATA;
  if (has_no_route) {
    outer.id = 1;
    outer.tunnel = DT_TUNNEL_WIREGUARD;
  }

  const __u64 time = bpf_ktime_get_ns();
  // It may have been decrypted again. Or the sk_buff was freed unseen, and holds another packet now.
  if (slot->ended || inner->packet != slot->packet || outer.tunnel != headers->tunnel ||
      (inner->outer_id ? inner->outer_id != outer.id
                       : site == DT_SITE_RECEIVE || time - slot->seen_at > MAX_HANDSHAKE_NS)) {
    slot->encrypted = false;
    return false;
  }
  if (!inner->outer_id && !has_no_route &&
      read_addresses_at(header, &headers->outer_src, &headers->outer_dst))
    headers->flags |= DT_OUTER_IPV6;
  inner->outer_id = outer.id;
  slot->seen_at = time;
  slot->ended = site == DT_SITE_DROP;
  slot->in_stack = is_in_stack(site);
  return true;
}

// An sk_buff's address is soon used again, so the packet itself must show that it was decrypted.
__noinline int came_encrypted(__u64 address, __u64 header) {
  const struct sk_buff* skb = (void*)address;
  const struct dt_encrypted_arrival* arrival = encrypted_arrival_for(skb);
  const union outer outer = {arrival->outer};
  if (arrival->skb != address || bpf_ktime_get_ns() - arrival->time >= MAX_LINK_CROSSING_NS) return false;
  if (outer.tunnel == DT_TUNNEL_WIREGUARD) {
    // Its header still lies before the inner one.
    __u32 words[3];
    bpf_probe_read_kernel(words, sizeof(words), (void*)(header - WIREGUARD_HEADER_SIZE));
    return words[0] == WIREGUARD_DATA && outer_id_of(words[1], words[2]) == outer.id;
  }
  if (!bpf_core_enum_value_exists(enum skb_ext_id, SKB_EXT_SEC_PATH)) return false;
  return BPF_CORE_READ(skb, active_extensions) >> bpf_core_enum_value(enum skb_ext_id, SKB_EXT_SEC_PATH) & 1;
}
