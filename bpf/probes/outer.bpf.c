// The outer packets of WireGuard and IPsec. These hooks are attached, beside the usual ones on the same
// functions, only on a node that uses either.
#define PROGRAM(form, name) form##_outer_##name

#include "lib/drops.h"
#include "lib/encrypted.h"

enum { MAX_ENCRYPTED_DROPS = 64 };

// Such a packet goes on in other sk_buffs, and its own may be freed unseen.
static __always_inline bool is_to_be_segmented(const struct sk_buff* skb) {
  const struct skb_shared_info* shared = (void*)(address_of(READ(skb, head)) + READ(skb, end));
  return BPF_CORE_READ(shared, gso_size) != 0;
}

static __always_inline int note_encryption(const struct sk_buff* skb, __u8 tunnel) {
  struct sighting seen;
  if (!is_followed(skb) || is_to_be_segmented(skb)) return 0;
  if (!sight_known(skb, &seen, DT_SITE_ENCRYPT) || (seen.parsed.headers.flags & DT_ICMP_ERROR)) return 0;
  struct dt_packet_slot* slot = slot_for(skb);
  struct dt_encrypted_slot* inner = encrypted_slot_for(skb);
  *inner = (struct dt_encrypted_slot){.packet = slot->packet, .headers = seen.parsed.headers};
  inner->headers.tunnel = tunnel;
  inner->headers.flags &= ~DT_OUTER_IPV6;
  inner->headers.outer_src = inner->headers.outer_dst = (union dt_address){.words = {0, 0}};
  slot->encrypted = true;
  return 0;
}

ON_ENTRY(xfrm_output) {
  return note_encryption(ARG(2), DT_TUNNEL_IPSEC);
}

ON_ENTRY(wg_xmit) {
  return note_encryption(ARG(1), DT_TUNNEL_WIREGUARD);
}

// The caller adds the place and submits it.
static __always_inline struct dt_packet_record* start_outer_report(const struct sk_buff* skb, __u64 header,
                                                                   enum dt_site site) {
  if (!went_into_tunnel(skb) || !control.live || !follow_outer(address_of(skb), header, site)) return NULL;
  struct dt_packet_slot* slot = slot_for(skb);
  struct dt_packet_record* record = reserve_packet_record(sizeof(*record));
  if (!record) return NULL;
  record->type = DT_RECORD_PACKET;
  if (!describe_packet(record, skb, slot, site)) return NULL;
  const struct dt_encrypted_slot* inner = encrypted_slot_for(skb);
  record->first_sight = false;
  record->time = slot->seen_at;
  record->headers = inner->headers;
  record->outer_id = inner->outer_id;
  return record;
}

static __always_inline int on_outer_send(const struct net* net, const struct sk_buff* skb,
                                         enum dt_site site) {
  struct dt_packet_record* record = start_outer_report(skb, network_header_of(skb), site);
  if (!record) return 0;
  place_on_route(record, skb, net, site == DT_SITE_SEND6);
  record->process.pid = 0;
  submit_record(record);
  return 0;
}

ON_ENTRY(__ip_local_out) {
  return on_outer_send(ARG(1), ARG(3), DT_SITE_SEND4);
}

ON_ENTRY(ip6_local_out) {
  return on_outer_send(ARG(1), ARG(3), DT_SITE_SEND6);
}

ON_ENTRY(__neigh_event_send) {
  const struct sk_buff* skb = ARG(2);
  if (!skb || is_resolved(ARG(1))) return 0;
  struct dt_packet_record* record = start_outer_report(skb, network_header_of(skb), DT_SITE_NEIGHBOUR);
  if (!record) return 0;
  place_at_neighbour(record, ARG(1));
  submit_record(record);
  return 0;
}

ON_TRACEPOINT(net_dev_start_xmit) {
  const struct sk_buff* skb = (void*)ctx[0];
  struct dt_packet_record* record = start_outer_report(skb, network_header_of(skb), DT_SITE_TRANSMIT);
  if (!record) return 0;
  place_on_device(record, (void*)ctx[1]);
  slot_for(skb)->sent_on = record->ifindex;
  submit_record(record);
  return 0;
}

static __always_inline bool is_ip(const struct sk_buff* skb) {
  const __u16 ethertype = bpf_ntohs(READ(skb, protocol));
  return ethertype == ETHERTYPE_IPV4 || ethertype == ETHERTYPE_IPV6;
}

// The usual hook has just reported the inner packet, so user space puts this hop before that one.
static __always_inline int report_arrival(const struct sk_buff* skb, __u64 header) {
  struct sighting seen;
  if (!sight_any(skb, header, bpf_ntohs(READ(skb, protocol)), &seen, DT_SITE_RECEIVE) ||
      (seen.parsed.headers.flags & DT_ICMP_ERROR))
    return 0;
  struct dt_packet_record* record = reserve_packet_record(sizeof(*record));
  if (!record) return 0;
  record->type = DT_RECORD_PACKET;
  if (!describe_packet(record, skb, slot_for(skb), DT_SITE_RECEIVE)) return 0;
  struct dt_encrypted_arrival* arrival = encrypted_arrival_for(skb);
  const union outer outer = {arrival->outer};
  record->first_sight = false;
  record->time = arrival->time;
  record->mark = record->conntrack = 0;
  record->outer_id = outer.id;
  record->headers = seen.parsed.headers;
  record->headers.tunnel = outer.tunnel;
  record->headers.outer_dst = arrival->dst;
  record->headers.flags = (record->headers.flags & ~DT_OUTER_IPV6) | (arrival->ipv6 ? DT_OUTER_IPV6 : 0);
  place_on_unknown_device(record, (void*)arrival->device);
  arrival->skb = 0;
  submit_record(record);
  return 0;
}

ON_TRACEPOINT(netif_receive_skb) {
  const struct sk_buff* skb = (void*)ctx[0];
  const __u64 header = address_of(READ(skb, data));
  if (!is_ip(skb)) return 0;
  // Only where both nodes share a kernel.
  struct dt_packet_record* record = start_outer_report(skb, header, DT_SITE_RECEIVE);
  const bool is_reported = record != NULL;
  if (record) {
    place_on_device(record, READ(skb, dev));
    slot_for(skb)->netns = record->netns;
    submit_record(record);
  } else if (is_followed(skb) && came_encrypted(address_of(skb), header)) {
    return report_arrival(skb, header);
  }
  const __u64 outer = is_plainly_not_followed(header) ? 0 : read_outer(header, false);
  if (!outer) return 0;
  struct dt_encrypted_arrival* arrival = encrypted_arrival_for(skb);
  union dt_address src = {};
  *arrival = (struct dt_encrypted_arrival){.skb = address_of(skb),
                                           .time = is_reported ? 0 : bpf_ktime_get_ns(),
                                           .outer = outer,
                                           .device = address_of(READ(skb, dev))};
  arrival->ipv6 = read_addresses_at(header, &src, &arrival->dst);
  return 0;
}

// Nobody can tell what a packet from another machine held. In an outage there may be any number of them.
static __always_inline void report_incoming_drop(const struct sk_buff* skb, __u64 location, __u32 reason) {
  const struct dt_encrypted_arrival* arrival = encrypted_arrival_for(skb);
  const union outer outer = {arrival->outer};
  if (arrival->skb != address_of(skb) || read_outer(network_header_of(skb), false) != outer.found) return;
  struct cpu_notes* notes = notes_of_cpu();
  if (!notes) return;
  if (notes->encrypted_drops_tick != control.tick) notes->encrypted_drops = 0;
  notes->encrypted_drops_tick = control.tick;
  if (notes->encrypted_drops == MAX_ENCRYPTED_DROPS) return;
  struct dt_packet_record* record = reserve_record(sizeof(*record));
  if (!record) return;
  __builtin_memset(record, 0, sizeof(*record));
  record->type = DT_RECORD_ENCRYPTED_DROP;
  record->site = DT_SITE_DROP;
  record->time = bpf_ktime_get_ns();
  record->conntrack = conntrack_state_of(skb);
  record->outer_id = outer.id;
  record->more_follow = ++notes->encrypted_drops == MAX_ENCRYPTED_DROPS;
  struct dt_headers* headers = &record->headers;
  headers->tunnel = outer.tunnel;
  headers->dst_port = outer.dst_port;
  headers->flags =
      read_addresses_at(network_header_of(skb), &headers->outer_src, &headers->outer_dst) * DT_OUTER_IPV6;
  describe_drop(record, skb, location, reason);
  submit_record(record);
}

ON_TRACEPOINT(kfree_skb) {
  const struct sk_buff* skb = (void*)ctx[0];
  const __u32 reason = drop_reason_in(ctx);
  if (!control.live || was_taken_by_card(skb, reason)) return 0;
  if (is_ip(skb)) report_incoming_drop(skb, ctx[1], reason);
  struct dt_packet_record* record = start_outer_report(skb, network_header_of(skb), DT_SITE_DROP);
  if (!record) return 0;
  describe_drop(record, skb, ctx[1], reason);
  submit_record(record);
  return 0;
}
