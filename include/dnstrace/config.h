// What user space tells the BPF programs. Compiles as BPF C and as C++.
#pragma once

#include "dnstrace/event.h"

enum { DT_MAX_PROBE_TARGETS = 16, DT_PORT_COUNT = 65536, DT_DNS_POD_SLOTS = 1024 };

// Constants in instructions, which user space replaces. See bpf/lib/memory.h.
enum {
  DT_CAST_PLACEHOLDER = 0x64746361,
  DT_TYPE_PLACEHOLDER = 0x64747479,
  DT_STANDBY_TYPE_PLACEHOLDER = 0x64747374,
  DT_HOP_TABLE_PLACEHOLDER = 0x64746874
};

// A port's use is DNS, or a tunnel's number shifted left, with a bit that says whether its header has
// options.
enum { DT_PORT_DNS = 1, DT_PORT_HAS_OPTIONS = 2, DT_PORT_TUNNEL_SHIFT = 2 };

struct dt_probe_target {
  union dt_address address;
  __u16 port;  // in network order; zero for any
  __u8 ipv6;
  __u8 unused[5];
};

// Fixed when a program loads, so that the verifier removes the branches that it rules out.
struct dt_config {
  // Addresses of the x86 variables that place the page array and the direct map; zero if unknown.
  __u64 vmemmap_base_symbol;
  __u64 page_offset_base_symbol;
  __u32 wake_bytes;  // user space is woken early once this much is waiting
  __u32 flow_ticks;  // how long a learned flow is followed
  __u32 probe_target_count;
  __u16 has_drop_reason;
  __u16 unspecified_reason;  // the number of SKB_DROP_REASON_NOT_SPECIFIED, which has changed twice
  __u32 node_netns;          // where the tc programs are
  __u16 wants_headers;
  __u16 wants_stacks;
  __u16 may_stand_by;
  __u16 pairs_queries;   // on standby, so that user space need not see the good answers
  __u32 overdue_ns;      // a query that is answered later than this is not counted in the kernel
  __u32 hop_table_mask;  // its size, which is a power of two, less one
  __u32 unused;
  struct dt_probe_target probe_targets[DT_MAX_PROBE_TARGETS];
};

// Of the hop table, since the start.
struct dt_hop_counts {
  __u64 written;
  __u64 limit;  // those that user space has read, and the table's size
};

// Shared memory that both sides use while tracing.
struct dt_control {
  __u64 lost_records;
  __u64 displaced_packets;  // those of the losses that a larger ring would not prevent
  // With --standby: since when all the hooks on the packets' path have been attached; otherwise zero.
  __u64 path_hooked_at;
  // Hooks do nothing until all are attached.
  __u32 live;
  // User space adds one each second.
  __u32 tick;
  // With --standby: the hooks on the packets' path are all detached.
  __u32 standing_by;
  // The next tick while it stands by and only the ports of a packet matter; otherwise zero.
  __u32 standby_tick;
  // Both are by port, in network order. The first holds the tick until which a port may belong to a followed
  // flow; for a port that has a use, that tick never comes.
  __u32 watched_until[DT_PORT_COUNT];
  __u8 port_uses[DT_PORT_COUNT];
  // The namespaces of pods that serve DNS, each at its number modulo the size.
  __u32 dns_pods[DT_DNS_POD_SLOTS];
  // It changes all the time, so it keeps away from what every packet reads.
  struct dt_hop_counts hops;
};
