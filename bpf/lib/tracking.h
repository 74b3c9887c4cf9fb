// Recognises followed packets from hook to hook.
//
// A table remembers the address of each sk_buff that carries a followed packet, in one of the two slots that
// the address leads to. No hook sees every free, so each hit is checked against a fingerprint of fields that
// NAT leaves alone, and a mismatch empties the slot. Clones and copies miss the table, are found again by
// their ports, and get a new packet id; user space joins them by content.
#pragma once

#include "lib/flows.h"

// A packet reaches the far end of a veth sooner than this; a retry that reuses its address comes later.
enum { MAX_LINK_CROSSING_NS = 100000000 };

// A packet's id ends in the site that saw it first. A paired query and its answer take the last two numbers.
enum {
  PACKET_ID_SITE_BITS = 5,
  PACKET_ID_SITE_MASK = (1 << PACKET_ID_SITE_BITS) - 1,
  PACKET_ID_PAIRED = PACKET_ID_SITE_MASK - 1,
};
_Static_assert((int)DT_SITE_COUNT <= PACKET_ID_PAIRED, "a site must fit in a packet's id");

static __always_inline struct dt_packet_slot* slots_for(const void* skb) {
  // Half of a pointer is a number to the verifier, and takes fewer instructions than address_of().
  __u32 low_half;
  asm("%0 = %1" : "=&w"(low_half) : "w"((__u32)(__u64)skb));
  struct dt_packet_slot* pair = packet_slots[spread(low_half, SLOT_PAIR_BITS)];
  // Keeps the compiler from working it out again for each field.
  asm("" : "+r"(pair));
  return pair;
}

// The packet's slot if it has one, and otherwise another's.
static __always_inline struct dt_packet_slot* slot_for(const void* skb) {
  struct dt_packet_slot* pair = slots_for(skb);
  // With a branch, the verifier would walk all that follows twice. Volatile, or the compiler may put a
  // pointer that it knows to be equal in place of the number.
  __u64 difference = (__u64) * (const void* volatile*)&pair[1].skb ^ address_of(skb);
  asm("%0 |= %1" : "+r"(difference) : "r"(-difference));
  return pair + (~difference >> 63);
}

// NAT may change a packet that is on its way through the stack, and then only its slot tells which it is.
static __always_inline bool is_in_stack(enum dt_site site) {
  return site < DT_SITE_TRANSMIT || site == DT_SITE_REJECT4 || site == DT_SITE_REJECT6;
}

// A packet that loses its slot must not seem to have been dropped.
static __always_inline void count_displaced_packet(void) {
  __sync_fetch_and_add(&control.displaced_packets, 1);
  __sync_fetch_and_add(&control.lost_records, 1);
}

// Another CPU may take a slot while a hook is at work on it.
static __always_inline bool still_holds(const struct dt_packet_slot* slot, const void* skb) {
  barrier();
  if (slot->skb == skb) return true;
  count_displaced_packet();
  return false;
}

// A global function (tracking.bpf.c). Gives the sk_buff a slot, whose other fields the caller then fills.
int claim_slot(__u64 skb, __u64 time);

static __always_inline bool is_followed(const void* skb) {
  const struct dt_packet_slot* pair = slots_for(skb);
  return pair[0].skb == skb || pair[1].skb == skb;
}

// Null if the packet has none.
static __always_inline struct dt_packet_slot* own_slot_of(const void* skb) {
  struct dt_packet_slot* slot = slots_for(skb);
  if (slot->skb != skb) {
    barrier_var(slot);
    if ((++slot)->skb != skb) return NULL;
  }
  barrier_var(slot);
  if (!slot) __builtin_unreachable();
  return slot;
}

static __always_inline void forget(const void* skb) {
  struct dt_packet_slot* slot = slot_for(skb);
  if (slot->skb == skb) slot->skb = NULL;
}

// The packet goes on in another sk_buff.
static __always_inline void move_slot(const void* old, const void* skb) {
  if (!skb || old == skb || !is_followed(old)) return;
  struct dt_packet_slot moved = *slot_for(old);
  forget(old);
  moved.skb = skb;
  claim_slot((__u64)skb, moved.seen_at);
  *slot_for(skb) = moved;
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

// For a packet that has no slot. It is all that most of a node's traffic meets.
static __always_inline bool is_other_traffic(const struct sk_buff* skb) {
  return is_plainly_not_followed(network_header_of(skb));
}

// A datagram's IP id, fragment field, UDP length, and DNS id and flags, which NAT and routing leave alone,
// and its destination port. The length and the port share their bits with the fragment field, which says the
// least.
static __always_inline __u64 shape_of(const union dt_datagram* datagram) {
  const __u64 sum = (__u64)datagram->fields.dst_port + datagram->fields.udp_length;
  return ((__u64)datagram->halves[1] << 32 | datagram->halves[7]) + (sum << 48);
}

// Lets later hooks take the fast path, unless they have a tunnel to open or a port that NAT chose to learn.
static __always_inline void note_shape(struct dt_packet_slot* slot, const struct parsed* parsed,
                                       const union packet_start* start) {
  const struct dt_headers* headers = &parsed->headers;
  const bool is_plain = !settings.wants_headers && headers->protocol == IPPROTO_UDP && !headers->flags &&
                        !headers->tunnel && start->bytes[0] == IPV4_WITHOUT_OPTIONS &&
                        parsed->payload + 4 <= parsed->linear_end &&
                        use_of_port(headers->dst_port) == (slot->role == DT_ROLE_DNS ? DT_PORT_DNS : 0);
  slot->shape = is_plain ? shape_of(&start->datagram) : 0;
}

// False if the packet cannot be a followed one. `any_port` leaves that to the caller.
static __always_inline bool parse_sighting(const struct sk_buff* skb, __u64 network_header, __u16 ethertype,
                                           struct sighting* seen, union packet_start* start,
                                           enum dt_site site, bool any_port) {
  const bool ipv6 = ethertype == ETHERTYPE_IPV6;
  if (!ipv6 && ethertype != ETHERTYPE_IPV4) return false;
  read_start(start, network_header, ipv6);
  if ((!any_port && !may_be_followed(start, ipv6) && !is_followed(skb)) || !control.live) return false;
  start_sighting(skb, seen);
  return parse_packet(&seen->parsed, start, network_header, ipv6,
                      site != DT_SITE_SEND4 && site != DT_SITE_SEND6);
}

// The sk_buff now carries something else. Always false.
static __always_inline bool lose_sight(const struct sk_buff* skb) {
  struct dt_packet_slot* slot = slot_for(skb);
  if (slot->skb == skb && !slot->encrypted) slot->skb = NULL;
  return false;
}

static __always_inline bool identify_sighting(const struct sk_buff* skb, struct sighting* seen,
                                              const union packet_start* start, enum dt_site site) {
  if (!identify(skb, seen, site)) return lose_sight(skb);
  note_shape(slot_for(skb), &seen->parsed, start);
  return true;
}

// For hooks where a packet may appear for the first time.
static __always_inline bool sight_any(const struct sk_buff* skb, __u64 network_header, __u16 ethertype,
                                      struct sighting* seen, enum dt_site site) {
  union packet_start start;
  if (!parse_sighting(skb, network_header, ethertype, seen, &start, site, false)) return lose_sight(skb);
  return identify_sighting(skb, seen, &start, site);
}

// For hooks in the middle of the stack, which take only packets that an earlier hook has seen.
static __always_inline bool sight_known(const struct sk_buff* skb, struct sighting* seen, enum dt_site site) {
  return is_followed(skb) &&
         sight_any(skb, network_header_of(skb), bpf_ntohs(READ(skb, protocol)), seen, site);
}
