// Tables that only BPF programs use. They are here because the generated skeleton names their types.
#pragma once

#include "dnstrace/event.h"

// An sk_buff that carried a followed packet when it was last seen. See bpf/lib/tracking.h.
struct dt_packet_slot {
  const void* skb;
  __u64 packet;
  __u64 seen_at;
  __u32 fingerprint;
  __u8 role;
  __u8 ended;
  __u8 needs_bytes;
  __u8 unused;
};

struct dt_saved_call {
  __u64 stack;
  void* args[3];
};
