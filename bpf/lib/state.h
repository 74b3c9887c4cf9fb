// The maps and variables that all programs share. state.bpf.c defines the variables.
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

#include "dnstrace/config.h"
#include "dnstrace/slots.h"

enum { SLOT_PAIR_BITS = 13, CALL_SLOT_BITS = 12, TRAIL_BITS = 9, RULE_CACHE_BITS = 10, ENCRYPTED_BITS = 9 };

// Ports alone: user space discards the rare packet of another flow that shares both.
struct flow_key {
  __u16 client_port;
  __u16 server_port;
  __u32 protocol;
};

struct flow {
  __u32 until_tick;
  __u32 role;
};

// What one hook leaves for the next on the same CPU, where it has no packet at hand.
struct cpu_notes {
  __u64 xdp_candidate;  // a followed sk_buff on its way to a generic XDP program
  __u64 aborted_on;     // a device
  __u64 conntrack_full;
  __u32 redirect_target;  // a tc program's latest; with `aborted_on`, that of an XDP program that failed
  __u32 encrypted_drops;  // reported in the tick below
  __u32 encrypted_drops_tick;
};

extern const volatile struct dt_config settings;
extern struct dt_control control;
extern struct dt_packet_slot packet_slots[1 << SLOT_PAIR_BITS][2];
extern struct dt_saved_call saved_calls[1 << CALL_SLOT_BITS];
extern struct dt_trail trails[1 << TRAIL_BITS];
extern struct dt_encrypted_slot encrypted_slots[1 << ENCRYPTED_BITS];
extern struct dt_encrypted_arrival encrypted_arrivals[1 << ENCRYPTED_BITS];
extern __u32 described_paths[1 << RULE_CACHE_BITS];
// By expression: how many words before it its rule's header was found last time.
extern __u8 header_distances[1 << RULE_CACHE_BITS];

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} records __weak SEC(".maps");

// Probes, and DNS flows that NAT moved to another port.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 32768);
  __type(key, struct flow_key);
  __type(value, struct flow);
} learned_flows __weak SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct cpu_notes);
} cpu_notes __weak SEC(".maps");

// One counter for each site and CPU: no program interrupts itself, and 5.10 has no atomic fetch.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, DT_SITE_COUNT);
  __type(key, __u32);
  __type(value, __u64);
} packet_counters __weak SEC(".maps");

static __always_inline struct cpu_notes* notes_of_cpu(void) {
  const __u32 key = 0;
  return bpf_map_lookup_elem(&cpu_notes, &key);
}

static __always_inline __u32 spread(__u32 value, int bits) {
  return (value * 0x9e3779b1U) >> (32 - bits);
}

// An index below a power of two. The verifier may not know its range, and the compiler would drop a plain
// mask.
static __always_inline __u64 bounded(__u64 index, __u64 size) {
  barrier_var(index);
  return index & (size - 1);
}

static __always_inline __u64 port_index(__u64 port) {
  return bounded(port, DT_PORT_COUNT);
}

static __always_inline __u8 use_of_port(__u32 port) {
  return control.port_uses[port_index(port)];
}

// Spares most packets a look-up in learned_flows.
static __always_inline bool is_watched(__u32 port) {
  return control.watched_until[port_index(port)] > control.tick;
}

static __always_inline void* reserve_record(__u64 size) {
  void* record = bpf_ringbuf_reserve(&records, size, 0);
  if (!record) __sync_fetch_and_add(&control.lost_records, 1);
  return record;
}

// User space polls, so that a packet does not pay for a wake-up.
static __always_inline void submit_record(void* record) {
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
}

static __always_inline void submit_record_and_wake_if_filling(void* record) {
  const bool filling = bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > settings.wake_bytes;
  bpf_ringbuf_submit(record, filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}
