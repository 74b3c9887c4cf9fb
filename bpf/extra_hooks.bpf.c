// A followed packet passes a function named with --hook. Nothing here changes what other hooks remember.
#include "lib/report.h"

// Global, so that the programs below share one copy.
__noinline int report_at_hook(__u64 address, __u64 location) {
  const struct sk_buff* skb = (void*)address;
  const __u64 header = network_header_of(skb);
  const bool ipv6 = bpf_ntohs(READ(skb, protocol)) == ETHERTYPE_IPV6;
  union packet_start start;
  read_start(&start, header, ipv6);
  struct sighting seen;
  start_sighting(skb, &seen);
  const struct dt_packet_slot* slot = slot_for(skb);
  if (!parse_packet(&seen.parsed, &start, header, ipv6, true) ||
      slot->fingerprint != fingerprint_of(&seen.parsed.headers)) {
    return 0;
  }
  struct dt_packet_record* record = reserve_packet_record(sizeof(*record));
  if (!record) return 0;
  record->type = DT_RECORD_PACKET;
  record->site = DT_SITE_HOOK;
  record->role = slot->role;
  record->conntrack = conntrack_state_of(skb);
  record->time = bpf_ktime_get_ns();
  record->packet = slot->packet;
  record->mark = READ(skb, mark);
  record->headers = seen.parsed.headers;
  record->notes = 0;
  record->drop.location = location;
  // Sockets put other things where the device was.
  if (slot->ended) {
    place_in_socket(record, NULL);
  } else {
    place_of_packet(record, skb);
  }
  submit_record(record);
  return 0;
}

// One program for each argument that the packet may be.
#define ON_ARGUMENT(n)                                                                                      \
  SEC("kprobe") int extra_hook_##n(struct pt_regs* ctx) {                                                   \
    if (control.live && ARG(n) && is_followed(ARG(n))) report_at_hook(address_of(ARG(n)), PT_REGS_IP(ctx)); \
    return 0;                                                                                               \
  }

ON_ARGUMENT(1)
ON_ARGUMENT(2)
ON_ARGUMENT(3)
ON_ARGUMENT(4)
ON_ARGUMENT(5)
