// Recognises followed packets from hook to hook.
//
// A directly indexed table remembers the address of each sk_buff that carries a followed packet. That is
// only a cache. No hook sees every free, so each hit is checked against a fingerprint of fields that NAT
// leaves alone, and a mismatch empties the slot. Clones and copies miss the cache, are found again by
// their ports, and get a new packet id; user space joins them by content.
#pragma once

#include "lib/flows.h"
#include "lib/payload.h"

// A packet reaches the far end of a veth sooner than this; a retry that reuses its address comes later.
#define MAX_LINK_CROSSING_NS 100000000ULL

static __always_inline struct dt_packet_slot* slot_for(const void* skb) {
  // The verifier forbids arithmetic on a typed pointer, but takes its low half as a number.
  __u32 low;
  asm volatile("%0 = %1" : "=w"(low) : "w"((__u32)(__u64)skb));
  return &packet_slots[spread(low, PACKET_SLOT_BITS)];
}

static __always_inline bool is_followed(const void* skb) {
  return slot_for(skb)->skb == skb;
}

static __always_inline __u32 fingerprint_of(const struct dt_headers* headers) {
  return headers->seq ^ headers->ack * 31 ^ (__u32)headers->ip_id << 16 ^ headers->payload_size * 257 ^
         (__u32)(headers->flags & DT_ICMP_ERROR) << 8 ^ headers->tcp_flags;
}

static __always_inline __u64 new_packet_id(__u32 site) {
  __u64* counter = bpf_map_lookup_elem(&packet_counters, &site);
  if (!counter) return 0;
  return ++*counter << 18 | (__u64)bpf_get_smp_processor_id() << 5 | site;
}

static __always_inline bool is_send_site(enum dt_site site) {
  return site == DT_SITE_SEND4 || site == DT_SITE_SEND6 || site == DT_SITE_SEND6_TCP;
}

// One hook's view of a followed packet.
struct sighting {
  struct parsed parsed;
  struct dt_packet_slot* slot;
  __u64 time;
  __u64 packet;
  __u8 role;
  bool first;
};

static __always_inline bool slot_still_holds(const struct sighting* seen, enum dt_site site) {
  const struct dt_packet_slot* slot = seen->slot;
  if (slot->fingerprint != fingerprint_of(&seen->parsed.headers)) return false;
  if (is_send_site(site)) return seen->parsed.headers.tunnel && !slot->ended;
  if (site == DT_SITE_RECEIVE) return !slot->ended && seen->time - slot->seen_at < MAX_LINK_CROSSING_NS;
  return !slot->ended || site == DT_SITE_DROP;
}

// Gives a parsed packet its id and role. Returns false if it is not followed.
static __always_inline bool identify(const struct sk_buff* skb, struct sighting* seen, enum dt_site site) {
  const struct dt_headers* headers = &seen->parsed.headers;
  struct dt_packet_slot* slot = seen->slot;
  seen->time = bpf_ktime_get_ns();
  if (slot->skb == skb && slot_still_holds(seen, site)) {
    seen->role = slot->role;
    // NAT may have changed the ports, and the reply will come from the new ones. A probe is learned
    // only as it opens, so that the kubelet's long-lived connections stop being followed.
    if ((site == DT_SITE_TRANSMIT || site == DT_SITE_DELIVER) &&
        (seen->role == DT_ROLE_DNS || is_opening_syn(headers->tcp_flags))) {
      learn_flow(headers->src_port, headers->dst_port, headers->protocol, seen->role);
    }
  } else {
    if (slot->skb == skb) slot->skb = NULL;
    if (is_opening_syn(headers->tcp_flags) && is_probe_destination(headers)) {
      learn_flow(headers->src_port, headers->dst_port, IPPROTO_TCP, DT_ROLE_PROBE);
    }
    seen->role = role_of_ports(headers->src_port, headers->dst_port, headers->protocol);
    if (!seen->role) return false;
    seen->first = true;
    *slot = (struct dt_packet_slot){.skb = skb,
                                    .packet = new_packet_id(site),
                                    .fingerprint = fingerprint_of(headers),
                                    .role = seen->role,
                                    .needs_bytes = true};
  }
  seen->packet = slot->packet;
  slot->seen_at = seen->time;
  if (site == DT_SITE_DELIVER || site == DT_SITE_DROP) slot->ended = true;
  return true;
}

static __always_inline void set_bounds(const struct sk_buff* skb, struct parsed* parsed, __u64 start) {
  parsed->cursor = start;
  parsed->linear_end = (__u64)READ(skb, head) + READ(skb, tail);
  parsed->packet_end = parsed->linear_end + READ(skb, data_len);
}

static __always_inline bool sight_at(const struct sk_buff* skb, __u64 network_header, struct sighting* seen,
                                     enum dt_site site) {
  *seen = (struct sighting){.slot = slot_for(skb)};
  set_bounds(skb, &seen->parsed, network_header);
  if (parse_packet(&seen->parsed, site != DT_SITE_SEND4 && site != DT_SITE_SEND6)) {
    return identify(skb, seen, site);
  }
  if (seen->slot->skb == skb) seen->slot->skb = NULL;
  return false;
}

static __always_inline __u64 network_header_of(const struct sk_buff* skb) {
  return (__u64)READ(skb, head) + READ(skb, network_header);
}

// For hooks in the middle of the stack, which take only packets that an earlier hook has seen.
static __always_inline bool sight_known(const struct sk_buff* skb, struct sighting* seen, enum dt_site site) {
  return is_followed(skb) && sight_at(skb, network_header_of(skb), seen, site);
}

// For hooks where a packet may appear for the first time.
static __always_inline bool sight_any(const struct sk_buff* skb, __u64 network_header, __u16 ethertype,
                                      struct sighting* seen, enum dt_site site) {
  if (!control.live) return false;
  const bool is_ip = ethertype == ETHERTYPE_IPV4 || ethertype == ETHERTYPE_IPV6;
  if (is_followed(skb)) {
    if (!is_ip) slot_for(skb)->skb = NULL;
  } else if (is_ip && !may_be_followed(network_header, ethertype == ETHERTYPE_IPV6)) {
    return false;
  }
  return is_ip && sight_at(skb, network_header, seen, site);
}
