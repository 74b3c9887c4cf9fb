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

// Global functions (payload.bpf.c). Each returns the offset in the payload that it reached.

// Sends the payload's range [offset, end), which lies at `address`.
__u32 send_memory(__u64 packet, __u64 address, __u32 offset, __u32 end);
// Sends [offset, end) from the page fragments that `shared_info` lists, less their first `skip` bytes.
__u32 send_fragments(__u64 packet, __u64 shared_info, __u32 skip, __u32 offset, __u32 end);
