// XDP programs send packets on past the usual hooks, and abort them.
#include "lib/details.h"
#include "lib/report.h"

// Since Linux 6.9 the kernel may move the packet to a new sk_buff just before this.
ON_ENTRY(bpf_prog_run_generic_xdp) {
  struct cpu_notes* notes = notes_of_cpu();
  if (!notes || !notes->xdp_candidate) return 0;
  const void* old = (void*)notes->xdp_candidate;
  const void* skb = (void*)address_of(ARG(1));
  notes->xdp_candidate = 0;
  move_slot(old, skb);
  return 0;
}

// XDP_TX and XDP_REDIRECT in generic mode.
ON_ENTRY(generic_xdp_tx) {
  const struct sk_buff* skb = ARG(1);
  const __u64 frame = address_of(READ(skb, data));
  const __u16 ethertype = bpf_ntohs(PEEK(__be16, frame, ETHERNET_SIZE - 2));
  struct sighting seen;
  if (!sight_any(skb, frame + ETHERNET_SIZE, ethertype, &seen, DT_SITE_XDP_TRANSMIT)) return 0;
  if (settings.wants_headers) send_headers(skb, &seen, frame, true);
  struct dt_packet_record* record = start_report(skb, &seen, DT_SITE_XDP_TRANSMIT);
  if (!record) return 0;
  place_on_device(record, READ(skb, dev));
  slot_for(skb)->sent_on = record->ifindex;
  submit_record(record);
  return 0;
}

ON_TRACEPOINT(xdp_exception) {
  struct cpu_notes* notes = notes_of_cpu();
  if (!notes || (__u32)ctx[2] != XDP_ABORTED) return 0;
  notes->aborted_on = address_of((void*)ctx[0]);
  notes->redirect_target = 0;
  return 0;
}
