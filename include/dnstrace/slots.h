// Tables that only BPF programs use. They are here because the generated skeleton names their types.
#pragma once

#include "dnstrace/event.h"

// An sk_buff that carried a followed packet when it was last seen. See bpf/lib/tracking.h.
struct dt_packet_slot {
  const void* skb;
  __u64 packet;
  __u64 seen_at;
  __u64 shape;    // of a plain datagram, or zero; see bpf/lib/fast_path.h
  __u64 decider;  // the nft expression that gave the running chain's verdict
  __u32 fingerprint;
  __u32 netns;
  __u32 nat_path;  // this and the notes wait for the packet's next record
  __u8 notes;
  __u8 jumps;  // made so far from the running base chain
  union {
    struct {
      __u8 ended;
      __u8 needs_bytes;
    };
    __u16 needs_slow_path;  // either of them
  };
  __u8 role;
  __u8 in_stack;
  __u8 encrypted;  // it has a dt_encrypted_slot, and is kept though it cannot be read
  __u16 sent_on;   // the low bits of the ifindex whose driver was last given it
};

// What a followed packet was when it went into WireGuard or IPsec. See bpf/lib/encrypted.h.
struct dt_encrypted_slot {
  __u64 packet;
  __u64 outer_id;  // zero until it is seen encrypted
  struct dt_headers headers;
};

// An encrypted packet that came in, and may turn out to hold a followed one.
struct dt_encrypted_arrival {
  __u64 skb;
  __u64 time;   // zero if it has been reported
  __u64 outer;  // a `union outer`
  union dt_address dst;
  __u64 device;
  __u64 ipv6;
};

// The nft chains that a packet has jumped to.
struct dt_trail {
  __u64 packet;
  __u64 hash;
  __u64 chains[DT_MAX_JUMPS];
};

struct dt_saved_call {
  __u64 stack;
  void* args[3];
};
