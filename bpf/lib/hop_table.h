// A cheaper way to user space for the hops of the fast path.
//
// The ring buffer takes a lock with interrupts off, and costs as much as the rest of such a hop. A place in
// this table costs one atomic instruction, and user space reads it where it lies. Whatever cannot have a
// place at once goes through the ring, so nothing is lost here. Each record in the ring says how many of the
// table's hops came before it, which restores their order.
#pragma once

#include "lib/memory.h"

// User space makes the table and puts its address here. A look-up would cost a dozen instructions, and a
// variable cannot be sized at run time.
static __always_inline struct dt_table_hop* hop_table(void) {
  struct dt_table_hop* table;
  asm("%0 = %1 ll" : "=r"(table) : "i"(DT_HOP_TABLE_PLACEHOLDER));
  return table;
}

// A record that is being filled, in the table or in the ring.
struct report {
  struct dt_packet_record* record;
  __u64 number;
  bool in_table;
};

// To be read before a record takes its place in the ring. Then all that led up to those hops is ahead of it.
static __always_inline __u64 table_hops(void) {
  return *(volatile __u64*)&control.hops.written;
}

static __always_inline struct dt_packet_record* reserve_packet_record(__u64 size) {
  const __u64 before = table_hops();
  struct dt_packet_record* record = reserve_record(size);
  if (record) record->table_hops = before;
  return record;
}

static __always_inline struct report reserve_place(void) {
  const struct report none = {};
  // Keeps the compiler from working the address out three times.
  volatile struct dt_hop_counts* counts = &control.hops;
  barrier_var(counts);
  const __u64 before = counts->written;
  if (before >= counts->limit) return none;
  void* place = hop_table() + (before & settings.hop_table_mask);
  __u64 found = __sync_val_compare_and_swap(&counts->written, before, before + 1);
  barrier_var(found);
  return found == before ? (struct report){place, before + 1, true} : none;
}

// Every kernel that can cast has the table's atomic instructions too. Without a record, the caller takes the
// slow path, which counts the loss if the ring is full as well.
static __always_inline struct report reserve_hop(void) {
  if (bytes_type()) return reserve_place();
  struct dt_packet_record* record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
  if (record) record->table_hops = 0;
  return (struct report){.record = record};
}

// User space waits for a hop's number, so that is written last, by an instruction that orders memory.
static __always_inline void submit_hop(struct report report) {
  if (report.in_table) {
    __sync_lock_test_and_set(&report.record->table_hops, report.number);
  } else {
    submit_record(report.record);
  }
}
