// The fast path. Most sightings are of a plain IPv4 datagram that the previous hook also saw, so its headers
// need no parsing: it is enough to check that they have not changed, and to copy them. Each hook keeps its
// slow path in a separate function, so that the fast path does not pay for that function's stack and
// registers.
#pragma once

#include "lib/report.h"

// `slot` holds the packet. There is no record for any other sighting, and the caller then takes the slow
// path.
static __always_inline struct report start_fast_report(const struct sk_buff* skb, struct dt_packet_slot* slot,
                                                       __u64 header, enum dt_site site) {
  const struct report none = {};
  if (!slot->shape || slot->needs_slow_path) return none;
  const struct report report = reserve_hop();
  struct dt_packet_record* record = report.record;
  if (!record) return none;

  const __u64 time = bpf_ktime_get_ns();
  record->time = time;
  copy_words(&record->datagram, header, sizeof(record->datagram));
  if (shape_of(&record->datagram) != slot->shape ||
      (site == DT_SITE_RECEIVE && time - slot->seen_at >= MAX_LINK_CROSSING_NS) ||
      !take_from_slot(record, skb, slot, site)) {
    record->type = DT_RECORD_VOID;
    submit_hop(report);
    return none;
  }
  record->type = DT_RECORD_DATAGRAM;
  slot->seen_at = time;
  slot->in_stack = is_in_stack(site);
  if (site == DT_SITE_DELIVER) slot->ended = true;
  return report;
}
