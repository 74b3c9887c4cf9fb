// The fast path. Most sightings are of a plain IPv4 datagram that the previous hook also saw, so its headers
// need no parsing: it is enough to check that they have not changed, and to copy them. Each hook keeps its
// slow path in a separate function, so that the fast path does not pay for that function's stack and
// registers.
#pragma once

#include "lib/report.h"

// `slot` holds the packet. Null for any other sighting, for which the caller takes the slow path.
static __always_inline struct dt_packet_record* start_fast_report(const struct sk_buff* skb,
                                                                  struct dt_packet_slot* slot, __u64 header,
                                                                  enum dt_site site) {
  if (!slot->shape || (slot->ended | slot->needs_bytes) || !control.live) return NULL;
  union dt_datagram datagram;
  copy_words(&datagram, header, sizeof(datagram));
  if (shape_of(datagram.words) != slot->shape) return NULL;
  const __u64 time = bpf_ktime_get_ns();
  if (site == DT_SITE_RECEIVE && time - slot->seen_at >= MAX_LINK_CROSSING_NS) return NULL;
  // The slow path counts the loss.
  struct dt_packet_record* record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
  if (!record) return NULL;

  slot->seen_at = time;
  slot->in_stack = is_in_stack(site);
  record->type = DT_RECORD_DATAGRAM;
  if (!describe_packet(record, skb, slot, site)) return NULL;
  if (site == DT_SITE_DELIVER) slot->ended = true;
  record->time = time;
  record->datagram = datagram;
  return record;
}
