// Sends a packet's raw headers, and the stack at a drop.
#pragma once

#include "lib/tracking.h"

enum { LINK_ETHERNET = 1, LINK_LOOPBACK = 772 };

static __always_inline bool has_ethernet(const struct net_device* dev) {
  const __u16 type = READ(dev, type);
  return type == LINK_ETHERNET || type == LINK_LOOPBACK;
}

static __always_inline struct dt_detail_record* start_detail(const struct sk_buff* skb,
                                                             const struct sighting* seen,
                                                             enum dt_detail detail) {
  struct dt_detail_record* record = reserve_record(sizeof(*record));
  if (!record) return NULL;
  record->type = DT_RECORD_DETAIL;
  record->detail = detail;
  record->payload_size = seen->parsed.headers.payload_size;
  record->packet = slot_for(skb)->packet;
  record->time = seen->time;
  return record;
}

static __always_inline void send_headers(const struct sk_buff* skb, const struct sighting* seen, __u64 start,
                                         bool ethernet) {
  const __u64 size = seen->parsed.payload - start;
  if (size >= DT_DETAIL_SIZE || seen->parsed.payload > seen->parsed.linear_end) return;
  struct dt_detail_record* record =
      start_detail(skb, seen, ethernet ? DT_DETAIL_ETHERNET_HEADERS : DT_DETAIL_IP_HEADERS);
  if (!record) return;
  record->size = bpf_probe_read_kernel(record->bytes, bounded(size, DT_DETAIL_SIZE), (void*)start) ? 0 : size;
  submit_record(record);
}

static __always_inline void send_stack(void* ctx, const struct sk_buff* skb, const struct sighting* seen) {
  struct dt_detail_record* record = start_detail(skb, seen, DT_DETAIL_STACK);
  if (!record) return;
  const long size = bpf_get_stack(ctx, record->bytes, sizeof(record->bytes), 0);
  record->size = size > 0 ? size : 0;
  submit_record(record);
}
