// A packet enters or leaves a device, or is dropped.
#include "lib/details.h"
#include "lib/report.h"

enum { MAX_VLAN_TAGS = 2, FRAME_FOR_OTHER_HOST = 3, CONNTRACK_CONFIRMED = 8 };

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

ON_TRACEPOINT(netif_receive_skb) {
  const struct sk_buff* skb = (void*)ctx[0];
  // The network header's offset is not set yet.
  __u64 header = address_of(READ(skb, data));
  const __u16 ethertype = skip_vlan_tags(&header, bpf_ntohs(READ(skb, protocol)));
  struct sighting seen;
  if (!sight_any(skb, header, ethertype, &seen, DT_SITE_RECEIVE)) return 0;
  const struct net_device* dev = READ(skb, dev);
  if (READ(dev, xdp_prog)) {
    struct cpu_notes* notes = notes_of_cpu();
    if (notes) notes->xdp_candidate = address_of(skb);
  }
  if (settings.wants_headers) {
    const bool ethernet = has_ethernet(dev);
    send_headers(skb, &seen, address_of(READ(skb, data)) - (ethernet ? ETHERNET_SIZE : 0), ethernet);
  }
  struct dt_packet_record* record = start_report(skb, &seen, DT_SITE_RECEIVE);
  if (!record) return 0;
  place_on_device(record, dev);
  slot_for(skb)->netns = record->netns;
  if (seen.identity == FIRST_SIGHT) {
    submit_record_and_wake_if_filling(record);
  } else {
    submit_record(record);
  }
  return 0;
}

ON_TRACEPOINT(net_dev_start_xmit) {
  const struct sk_buff* skb = (void*)ctx[0];
  __u16 ethertype = bpf_ntohs(READ(skb, protocol));
  const __u64 header = network_header_of(skb);
  // A tag that was just put in the frame changes the protocol, and leaves the network header right.
  if (ethertype == ETHERTYPE_VLAN || ethertype == ETHERTYPE_QINQ) {
    ethertype = bpf_ntohs(PEEK(__be16, header, -2));
  }
  struct sighting seen;
  if (!sight_any(skb, header, ethertype, &seen, DT_SITE_TRANSMIT)) return 0;
  if (settings.wants_headers)
    send_headers(skb, &seen, address_of(READ(skb, data)), has_ethernet((void*)ctx[1]));
  struct dt_packet_record* record = start_report(skb, &seen, DT_SITE_TRANSMIT);
  if (!record) return 0;
  place_on_device(record, (void*)ctx[1]);
  submit_record(record);
  return 0;
}

// Any drop uses the notes up, followed or not: they are about the next one.
static __always_inline __u8 take_cpu_notes(const struct sk_buff* skb) {
  struct cpu_notes* left = notes_of_cpu();
  if (!left || !(left->conntrack_full | left->aborted_on)) return 0;
  __u8 notes = left->conntrack_full ? DT_NOTE_TABLE_FULL : 0;
  if (left->aborted_on && left->aborted_on == address_of(READ(skb, dev))) notes |= DT_NOTE_XDP_ABORTED;
  left->conntrack_full = 0;
  left->aborted_on = 0;
  return notes;
}

static __always_inline void describe_remains(struct dt_packet_record* record, const struct sk_buff* skb) {
  const struct sk_buff* plain = (void*)address_of(skb);
  record->details.length = READ(skb, len);
  if (BPF_CORE_READ_BITFIELD_PROBED(plain, pkt_type) == FRAME_FOR_OTHER_HOST) {
    record->notes |= DT_NOTE_OTHER_HOST;
    bpf_probe_read_kernel(record->details.mac, sizeof(record->details.mac),
                          (void*)(address_of(READ(skb, head)) + READ(skb, mac_header)));
  }
  if (bpf_core_field_exists(skb->_nfct) && bpf_core_type_exists(struct nf_conn) && record->conntrack) {
    const struct nf_conn* entry = (void*)(READ(skb, _nfct) & ~(__u64)CONNTRACK_INFO_MASK);
    if (BPF_CORE_READ(entry, status) & CONNTRACK_CONFIRMED) record->notes |= DT_NOTE_OLD_ENTRY;
  }
}

ON_TRACEPOINT(kfree_skb) {
  const struct sk_buff* skb = (void*)ctx[0];
  const __u8 notes = take_cpu_notes(skb);
  struct sighting seen;
  if (!sight_any(skb, network_header_of(skb), bpf_ntohs(READ(skb, protocol)), &seen, DT_SITE_DROP)) return 0;
  if (settings.wants_headers) send_headers(skb, &seen, network_header_of(skb), false);
  if (settings.wants_stacks) send_stack(ctx, skb, &seen);
  struct dt_packet_record* record = start_report(skb, &seen, DT_SITE_DROP);
  if (!record) return 0;
  place_of_packet(record, skb);
  record->notes |= notes;
  describe_remains(record, skb);
  record->drop.location = ctx[1];
  record->drop.reason = 0;
  if (settings.has_drop_reason) {
    // Hidden from the compiler, which would otherwise load it on kernels that do not pass it.
    __u64 reason;
    asm volatile("%0 = *(u64 *)(%1 + 16)" : "=r"(reason) : "r"(ctx));
    record->drop.reason = reason;
  }
  const struct dst_entry* route = route_of(skb);
  record->drop.route_error = BPF_CORE_READ(route, error);
  submit_record(record);
  return 0;
}
