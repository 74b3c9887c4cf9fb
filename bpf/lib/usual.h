// A short way to the record of the most common sighting: a plain datagram that the hook before saw too, and
// about which there is nothing new to learn. Hooks keep the long way in a function of its own, so that the
// short one does not pay for its stack and registers.
#pragma once

#include "lib/report.h"

// `slot` holds the packet. Null for any other sighting, which the caller then takes the long way.
static __always_inline struct dt_packet_record* start_usual_report(const struct sk_buff* skb,
                                                                   struct dt_packet_slot* slot, __u64 header,
                                                                   enum dt_site site) {
  if (!slot->shape || (slot->ended | slot->needs_bytes) || !control.live) return NULL;
  union dt_datagram datagram;
  copy_words(&datagram, header, sizeof(datagram));
  if (shape_of(datagram.words) != slot->shape) return NULL;
  const __u64 time = bpf_ktime_get_ns();
  if (site == DT_SITE_RECEIVE && time - slot->seen_at >= MAX_LINK_CROSSING_NS) return NULL;
  // The long way counts the loss.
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
