// A packet enters or leaves a device, or is dropped.
#include "lib/report.h"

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

ON_TRACEPOINT(netif_receive_skb) {
  const struct sk_buff* skb = (void*)ctx[0];
  // The network header's offset is not set yet.
  __u64 header = address_of(READ(skb, data));
  const __u16 ethertype = skip_vlan_tags(&header, bpf_ntohs(READ(skb, protocol)));
  struct sighting seen;
  if (!sight_any(skb, header, ethertype, &seen, DT_SITE_RECEIVE)) return 0;
  struct dt_packet_record* record = start_report(skb, &seen, DT_SITE_RECEIVE);
  if (!record) return 0;
  place_on_device(record, READ(skb, dev));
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
  struct dt_packet_record* record = start_report(skb, &seen, DT_SITE_TRANSMIT);
  if (!record) return 0;
  place_on_device(record, (void*)ctx[1]);
  submit_record(record);
  return 0;
}

ON_TRACEPOINT(kfree_skb) {
  const struct sk_buff* skb = (void*)ctx[0];
  struct sighting seen;
  if (!sight_any(skb, network_header_of(skb), bpf_ntohs(READ(skb, protocol)), &seen, DT_SITE_DROP)) return 0;
  struct dt_packet_record* record = start_report(skb, &seen, DT_SITE_DROP);
  if (!record) return 0;
  place_of_packet(record, skb);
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
