// The maps and variables that all programs share. state.bpf.c defines the variables.
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

#include "dnstrace/config.h"
#include "dnstrace/slots.h"

enum { PACKET_SLOT_BITS = 14, CALL_SLOT_BITS = 12 };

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

extern const volatile struct dt_config settings;
extern struct dt_control control;
extern struct dt_packet_slot packet_slots[1 << PACKET_SLOT_BITS];
extern struct dt_saved_call saved_calls[1 << CALL_SLOT_BITS];
// By client port, so that most packets need no look-up in learned_flows.
extern __u32 learned_until[DT_PORT_COUNT];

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

// One counter for each site and CPU: no program interrupts itself, and 5.10 has no atomic fetch.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, DT_SITE_COUNT);
  __type(key, __u32);
  __type(value, __u64);
} packet_counters __weak SEC(".maps");

static __always_inline __u32 spread(__u32 value, int bits) {
  return (value * 0x9e3779b1U) >> (32 - bits);
}

// The verifier may not know that a port has 16 bits, and the compiler would drop a plain mask.
static __always_inline __u64 port_index(__u64 port) {
  barrier_var(port);
  return port & (DT_PORT_COUNT - 1);
}

static __always_inline __u8 use_of_port(__u32 port) {
  return control.port_uses[port_index(port)];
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
