// On standby, pairs each UDP query with its answer at the sockets, and counts the good answers here.
//
// Whatever these tables cannot take or settle goes to user space as an ordinary sighting, after a copy of the
// query that it belongs to. So a full table costs time, and loses nothing.
#pragma once

#include "lib/report.h"

// After the kernel's types.
#include "dnstrace/standby.h"

// User space sizes both.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct dt_query_set);
} query_sets __weak SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct dt_tally);
} tallies __weak SEC(".maps");

// A datagram at a socket or at a drop. Global functions take only numbers, so it is passed in a map, with one
// entry for each site: no program interrupts itself.
struct datagram {
  struct dt_socket_view view;
  __u64 skb;
  __u64 payload;  // where all of `size` can be read, or zero
  __u32 size;     // of the part that holds the question
  __u32 buffer_limit;
  __u16 id;
  __be16 ip_id;
  __u8 rcode;
  __u8 ipv6;
  __u8 is_reply;
  __u8 site;
  __u8 has_slot;  // user space follows it already
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, DT_SITE_COUNT);
  __type(key, __u32);
  __type(value, struct datagram);
} datagrams __weak SEC(".maps");

// What pair_datagram() returns, if not the id under which user space knows the packet.
enum { UNPAIRED, PAIRED };

// A global function (pairing.bpf.c).
__u64 pair_datagram(__u32 site);

static __always_inline __u64 find_payload(const struct sk_buff* skb, const struct parsed* parsed,
                                          __u32 size) {
  if (parsed->payload + size <= parsed->linear_end) return parsed->payload;
  if (parsed->payload < parsed->linear_end) return 0;
  return address_in_fragment(address_of(skb), parsed->payload - parsed->linear_end, size);
}

// Such a packet has waited for a neighbour since before the waking, and user space takes nothing up so late.
static __always_inline bool was_first_seen_rejected(const struct dt_packet_slot* slot) {
  const __u32 site = slot->packet & PACKET_ID_SITE_MASK;
  return site == DT_SITE_REJECT4 || site == DT_SITE_REJECT6;
}

// False if it cannot be a DNS message. A send has `net`, and a delivery `sk`. Not inlined, since the hooks
// have no stack to spare.
static __noinline bool note_datagram(const struct sk_buff* skb, const struct parsed* parsed,
                                     const struct net* net, const struct sock* sk, __u32 site) {
  enum { DNS_HEADER_SIZE = 12 };
  const struct dt_headers* headers = &parsed->headers;
  if (headers->protocol != IPPROTO_UDP || (headers->flags & DT_ICMP_ERROR) ||
      headers->payload_size < DNS_HEADER_SIZE || (headers->tunnel && site != DT_SITE_DROP))
    return false;
  struct datagram* seen = bpf_map_lookup_elem(&datagrams, &site);
  if (!seen) return false;
  __u32 start = headers->seq;
  if (parsed->payload + sizeof(start) > parsed->linear_end) {
    const __u64 address = find_payload(skb, parsed, sizeof(start));
    if (!address) return false;
    start = bpf_ntohl(PEEK(__u32, address, 0));
  }
  const __u32 netns = sk ? netns_of_socket(sk) : net ? READ(net, ns.inum) : 0;
  seen->id = start >> 16;
  seen->is_reply = (start >> 15) & 1;
  seen->rcode = start & 0xf;
  if (seen->is_reply) {
    seen->view =
        (struct dt_socket_view){headers->dst, headers->src, headers->dst_port, headers->src_port, netns};
  } else {
    seen->view =
        (struct dt_socket_view){headers->src, headers->dst, headers->src_port, headers->dst_port, netns};
    seen->ip_id = headers->ip_id;
    seen->size = bytes_wanted(headers, DT_ROLE_DNS);
    seen->payload = find_payload(skb, parsed, seen->size);
  }
  const struct dt_packet_slot* slot = slot_for(skb);
  seen->has_slot = site > DT_SITE_SEND6 && slot->skb == skb && (!slot->ended || site == DT_SITE_DROP) &&
                   slot->fingerprint == fingerprint_of(headers) && !was_first_seen_rejected(slot);
  seen->skb = address_of(skb);
  seen->ipv6 = headers->flags & DT_IPV6;
  seen->site = site;
  if (sk) seen->buffer_limit = READ(sk, sk_rcvbuf);
  return true;
}

// Gives the packet the id of the query that was handed over, since NAT may have left nothing else to join by.
static __noinline bool adopt(const struct sk_buff* skb, struct sighting* seen, __u64 packet,
                             enum dt_site site) {
  const bool is_reply = packet & 1;
  seen->time = bpf_ktime_get_ns();
  seen->identity = FIRST_SIGHT;
  claim_slot(address_of(skb), seen->time);
  struct dt_packet_slot* slot = slot_for(skb);
  if (!still_holds(slot, skb)) return false;
  *slot = (struct dt_packet_slot){.skb = skb,
                                  .packet = packet,
                                  .seen_at = seen->time,
                                  .fingerprint = fingerprint_of(&seen->parsed.headers),
                                  .role = is_reply ? DT_ROLE_DNS | DT_ROLE_REPLY : DT_ROLE_DNS,
                                  .ended = site >= DT_SITE_DELIVER,
                                  .needs_bytes = is_reply,
                                  .in_stack = is_in_stack(site)};
  return true;
}

// sight_any(), for the hooks that stay on standby.
static __always_inline bool sight_or_pair(const struct sk_buff* skb, __u16 ethertype, const struct net* net,
                                          const struct sock* sk, struct sighting* seen, enum dt_site site) {
  union packet_start start;
  // By the time of a drop, NAT may have moved a query to any port.
  if (!parse_sighting(skb, network_header_of(skb), ethertype, seen, &start, site,
                      site == DT_SITE_DROP && settings.pairs_queries))
    return lose_sight(skb);
  const bool may_pair = settings.pairs_queries && note_datagram(skb, &seen->parsed, net, sk, site);
  const __u64 packet = may_pair ? pair_datagram(site) : UNPAIRED;
  if (packet == PAIRED) return lose_sight(skb);
  if (packet != UNPAIRED) return adopt(skb, seen, packet, site);
  if (!identify_sighting(skb, seen, &start, site)) return false;
  // A tunnel sends on what was paired, or only passes through. The answer will not be seen in either case.
  const bool is_passing = settings.may_stand_by && site != DT_SITE_DROP && seen->parsed.headers.tunnel &&
                          seen->identity == FIRST_SIGHT && !control.path_hooked_at;
  return !is_passing || lose_sight(skb);
}
