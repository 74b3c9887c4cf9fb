// Sends a packet's payload to user space.
#pragma once

#include "lib/parse.h"

// A DNS header and the longest question fit one chunk. A TCP segment may hold many messages.
enum { MAX_CHUNKS = 32 };

static __always_inline __u32 bytes_wanted(const struct dt_headers* headers, __u8 role) {
  const bool dns_stream = headers->protocol == IPPROTO_TCP && (role & DT_ROLE_DNS);
  const __u32 limit = dns_stream ? MAX_CHUNKS * DT_CHUNK_SIZE : DT_CHUNK_SIZE;
  if (headers->flags & DT_ICMP_ERROR) return 0;
  return headers->payload_size < limit ? headers->payload_size : limit;
}

static __always_inline struct dt_bytes_record* start_chunk(__u64 packet, __u32 offset, __u32 size) {
  struct dt_bytes_record* record = reserve_record(sizeof(*record));
  if (!record) return NULL;
  record->type = DT_RECORD_BYTES;
  record->size = size;
  record->offset = offset;
  record->packet = packet;
  return record;
}

static __always_inline bool finish_chunk(struct dt_bytes_record* record, long read_error) {
  if (read_error) {
    bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
    return false;
  }
  submit_record(record);
  return true;
}

// Zero at the end. Written so that old verifiers see that it is otherwise from 1 to DT_CHUNK_SIZE.
static __always_inline __u64 chunk_size(__u32 offset, __u32 end) {
  if (offset >= end) return 0;
  __u64 last = end - offset - 1;
  barrier_var(last);
  if (last >= DT_CHUNK_SIZE) return DT_CHUNK_SIZE;
  barrier_var(last);
  return last + 1;
}

// A global function (payload.bpf.c). Sends the first `wanted` bytes of the payload, which starts at
// `address` and goes on in page fragments from `linear_end`. Returns how many it could read.
__u32 send_payload(__u64 packet, __u64 skb, __u64 address, __u64 linear_end, __u32 wanted);
// Another. Where that many bytes lie together in the first page fragment, or zero.
__u64 address_in_fragment(__u64 skb, __u32 skip, __u32 size);
