// Numbers the ways that packets take through rulesets, and describes each to user space once.
#pragma once

#include "lib/tracking.h"

static __always_inline __u64 mix(__u64 hash, __u64 value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
  return hash ^ hash >> 32;
}

static __always_inline struct dt_trail* trail_for(const void* skb) {
  return &trails[spread(address_of(skb), TRAIL_BITS)];
}

// Global functions (rules.bpf.c). Each returns the number of the path that the followed packet just took.
__u32 name_nft_path(__u64 skb, __u64 base_chain);
__u32 name_legacy_path(__u64 skb, __u64 hook_state, __u64 table);
