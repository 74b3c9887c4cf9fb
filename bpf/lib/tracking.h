// Recognises followed packets from hook to hook.
//
// A directly indexed table remembers the address of each sk_buff that carries a followed packet. That is
// only a cache. No hook sees every free, so each hit is checked against a fingerprint of fields that NAT
// leaves alone, and a mismatch empties the slot. Clones and copies miss the cache, are found again by
// their ports, and get a new packet id; user space joins them by content.
#pragma once

#include "lib/flows.h"

static __always_inline struct dt_packet_slot* slot_for(const void* skb) {
  return &packet_slots[spread(address_of(skb), PACKET_SLOT_BITS)];
}

static __always_inline bool is_followed(const void* skb) {
  return slot_for(skb)->skb == skb;
}

static __always_inline void forget(const void* skb) {
  struct dt_packet_slot* slot = slot_for(skb);
  if (slot->skb == skb) slot->skb = NULL;
}

static __always_inline __u32 fingerprint_of(const struct dt_headers* headers) {
  return headers->seq ^ headers->ack * 31 ^ (__u32)headers->ip_id << 16 ^ headers->payload_size * 257 ^
         (__u32)(headers->flags & DT_ICMP_ERROR) << 8 ^ headers->tcp_flags;
}

// What identify_packet() needs of the headers, in one register.
union packet_traits {
  __u64 all;
  struct {
    __be16 src_port;
    __be16 dst_port;
    __u8 protocol;
    __u8 tcp_flags;
    __u8 tunnel;
    __u8 site;  // dt_site
  };
};

enum identity { NOT_FOLLOWED, SEEN_BEFORE, FIRST_SIGHT };

// A global function (tracking.bpf.c). If the packet is followed, its slot then holds its id and role.
enum identity identify_packet(__u64 skb, __u64 traits, __u32 fingerprint, __u64 time);

// One hook's view of a followed packet.
struct sighting {
  struct parsed parsed;
  __u64 time;
  enum identity identity;
};

static __always_inline bool identify(const struct sk_buff* skb, struct sighting* seen, enum dt_site site) {
  const struct dt_headers* headers = &seen->parsed.headers;
  if (settings.probe_target_count && is_opening_syn(headers->tcp_flags) && is_probe_destination(headers)) {
    learn_flow(headers->src_port, headers->dst_port, IPPROTO_TCP, DT_ROLE_PROBE);
  }
  const union packet_traits traits = {.src_port = headers->src_port,
                                      .dst_port = headers->dst_port,
                                      .protocol = headers->protocol,
                                      .tcp_flags = headers->tcp_flags,
                                      .tunnel = headers->tunnel,
                                      .site = site};
  seen->time = bpf_ktime_get_ns();
  seen->identity = identify_packet(address_of(skb), traits.all, fingerprint_of(headers), seen->time);
  return seen->identity != NOT_FOLLOWED;
}

static __always_inline void start_sighting(const struct sk_buff* skb, struct sighting* seen) {
  seen->parsed.headers = (struct dt_headers){};
  seen->parsed.linear_end = address_of(READ(skb, head)) + READ(skb, tail);
  seen->parsed.packet_end = seen->parsed.linear_end + READ(skb, data_len);
}

static __always_inline __u64 network_header_of(const struct sk_buff* skb) {
  return address_of(READ(skb, head)) + READ(skb, network_header);
}

// For hooks where a packet may appear for the first time.
static __always_inline bool sight_any(const struct sk_buff* skb, __u64 network_header, __u16 ethertype,
                                      struct sighting* seen, enum dt_site site) {
  const bool ipv6 = ethertype == ETHERTYPE_IPV6;
  if (ipv6 || ethertype == ETHERTYPE_IPV4) {
    union packet_start start;
    read_start(&start, network_header, ipv6);
    if ((!may_be_followed(&start, ipv6) && !is_followed(skb)) || !control.live) return false;
    start_sighting(skb, seen);
    if (parse_packet(&seen->parsed, &start, network_header, ipv6,
                     site != DT_SITE_SEND4 && site != DT_SITE_SEND6)) {
      return identify(skb, seen, site);
    }
  }
  forget(skb);
  return false;
}

// For hooks in the middle of the stack, which take only packets that an earlier hook has seen.
static __always_inline bool sight_known(const struct sk_buff* skb, struct sighting* seen, enum dt_site site) {
  return is_followed(skb) &&
         sight_any(skb, network_header_of(skb), bpf_ntohs(READ(skb, protocol)), seen, site);
}
