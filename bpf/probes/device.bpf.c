// A packet enters or leaves a device, or is dropped.
#include "lib/details.h"
#include "lib/drops.h"
#include "lib/fast_path.h"
#include "lib/pairing.h"

enum { MAX_VLAN_TAGS = 2 };

// Steps over VLAN tags that are still in the frame.
static __always_inline __u16 skip_vlan_tags(__u64* header, __u16 ethertype) {
#pragma unroll
  for (int i = 0; i < MAX_VLAN_TAGS; i++) {
    if (ethertype != ETHERTYPE_VLAN && ethertype != ETHERTYPE_QINQ) break;
    ethertype = bpf_ntohs(PEEK(__be16, *header, 2));
    *header += VLAN_TAG_SIZE;
  }
  return ethertype;
}

static __always_inline void place_on_arrival(struct dt_packet_record* record, const struct sk_buff* skb,
                                             struct dt_packet_slot* slot) {
  const struct net_device* dev = READ(skb, dev);
  place_on_device(record, dev);
  slot->netns = record->netns;
  struct cpu_notes* notes = READ(dev, xdp_prog) ? notes_of_cpu() : NULL;
  if (notes) notes->xdp_candidate = address_of(skb);
}

static __noinline int on_any_receive(const struct sk_buff* skb) {
  // The network header's offset is not set yet.
  __u64 header = address_of(READ(skb, data));
  const __u16 ethertype = skip_vlan_tags(&header, bpf_ntohs(READ(skb, protocol)));
  struct sighting seen;
  if (!sight_any(skb, header, ethertype, &seen, DT_SITE_RECEIVE)) return 0;
  if (settings.wants_headers) {
    const bool ethernet = has_ethernet(READ(skb, dev));
    send_headers(skb, &seen, address_of(READ(skb, data)) - (ethernet ? ETHERNET_SIZE : 0), ethernet);
  }
  struct dt_packet_record* record = start_report(skb, &seen, DT_SITE_RECEIVE);
  if (!record) return 0;
  place_on_arrival(record, skb, slot_for(skb));
  if (seen.identity == FIRST_SIGHT) {
    submit_record_and_wake_if_filling(record);
  } else {
    submit_record(record);
  }
  return 0;
}

static __always_inline bool receives_other_traffic(const struct sk_buff* skb) {
  // The data may begin with a VLAN tag.
  const __u32 ethertype = READ(skb, protocol);
  return (ethertype == bpf_htons(ETHERTYPE_IPV4) || ethertype == bpf_htons(ETHERTYPE_IPV6)) &&
         is_plainly_not_followed((__u64)READ(skb, data));
}

ON_TRACEPOINT(netif_receive_skb) {
  const struct sk_buff* skb = (void*)ctx[0];
  struct dt_packet_slot* slot = own_slot_of(skb);
  if (!slot) return receives_other_traffic(skb) ? 0 : on_any_receive(skb);
  const struct report report = start_fast_report(skb, slot, (__u64)READ(skb, data), DT_SITE_RECEIVE);
  if (!report.record) return on_any_receive(skb);
  place_on_arrival(report.record, skb, slot);
  submit_hop(report);
  return 0;
}

static __noinline int on_any_transmit(const struct sk_buff* skb, const struct net_device* dev) {
  __u16 ethertype = bpf_ntohs(READ(skb, protocol));
  const __u64 header = network_header_of(skb);
  // A tag that was just put in the frame changes the protocol, and leaves the network header right.
  if (ethertype == ETHERTYPE_VLAN || ethertype == ETHERTYPE_QINQ) {
    ethertype = bpf_ntohs(PEEK(__be16, header, -2));
  }
  struct sighting seen;
  if (!sight_any(skb, header, ethertype, &seen, DT_SITE_TRANSMIT)) return 0;
  if (settings.wants_headers) send_headers(skb, &seen, address_of(READ(skb, data)), has_ethernet(dev));
  struct dt_packet_record* record = start_report(skb, &seen, DT_SITE_TRANSMIT);
  if (!record) return 0;
  if (seen.identity == FIRST_SIGHT && READ(skb, skb_iif)) record->notes |= DT_NOTE_CAME_IN;
  place_on_device(record, dev);
  slot_for(skb)->sent_on = record->ifindex;
  submit_record(record);
  return 0;
}

ON_TRACEPOINT(net_dev_start_xmit) {
  const struct sk_buff* skb = (void*)ctx[0];
  const struct net_device* dev = (void*)ctx[1];
  struct dt_packet_slot* slot = own_slot_of(skb);
  if (!slot) return is_other_traffic(skb) ? 0 : on_any_transmit(skb, dev);
  const struct report report = start_fast_report(skb, slot, network_header_of(skb), DT_SITE_TRANSMIT);
  if (!report.record) return on_any_transmit(skb, dev);
  place_on_device(report.record, dev);
  slot->sent_on = report.record->ifindex;
  submit_hop(report);
  return 0;
}

// VXLAN and Geneve have it in the same place.
static __always_inline __u32 read_vni(__u64 start, const struct dt_headers* headers) {
  if (headers->tunnel <= DT_TUNNEL_IPIP || (headers->flags & DT_ICMP_ERROR)) return 0;
  const union layers layers = {find_layers(start)};
  const __u64 outer = start + layers.outer;
  return bpf_ntohl(PEEK(__be32, outer + (measure_ip_header(outer) >> 16), UDP_SIZE + 4)) >> 8;
}

ON_TRACEPOINT(kfree_skb) {
  const struct sk_buff* skb = (void*)ctx[0];
  const __u64 notes = take_cpu_notes(address_of(READ(skb, dev)));
  const __u32 reason = drop_reason_in(ctx);
  const bool has_left = was_taken_by_card(skb, reason);
  struct sighting seen;
  if (settings.may_stand_by && may_have_left_unseen(skb, reason)) return 0;
  if (!sight_or_pair(skb, bpf_ntohs(READ(skb, protocol)), NULL, NULL, &seen, DT_SITE_DROP)) return 0;
  if (has_left && seen.identity == SEEN_BEFORE) return 0;
  if (settings.wants_headers) send_headers(skb, &seen, network_header_of(skb), false);
  if (settings.wants_stacks) send_stack(ctx, skb, &seen);
  struct dt_packet_record* record = start_report(skb, &seen, DT_SITE_DROP);
  if (!record) return 0;
  record->notes |= notes;
  describe_drop(record, skb, ctx[1], reason);
  record->details.vni = read_vni(network_header_of(skb), &seen.parsed.headers);
  record->redirect_target = notes >> 32;
  record->has_twin = settings.may_stand_by && has_twin(skb);
  submit_record(record);
  return 0;
}
