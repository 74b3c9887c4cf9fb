// The tables in which the kernel pairs and counts queries on standby. Compiles as BPF C and as C++.
// bpf/lib/pairing.h fills them, and user space reads them as shared memory.
#pragma once

#include "dnstrace/event.h"

enum {
  DT_QUERY_SET_BITS = 8,
  DT_QUERY_WAYS = 8,
  DT_TALLY_BITS = 10,
  DT_TALLY_PROBES = 8,
  // Those of LatencyHistogram, up to a second.
  DT_TALLY_BUCKETS = 144,
};

// A query's addresses at one of its two sockets, in network order.
struct dt_socket_view {
  union dt_address client;
  union dt_address server;
  __u16 client_port;
  __u16 server_port;
  __u32 netns;  // zero if that socket is not on this node
};

// Also a ring record, of type DT_RECORD_QUERY, once user space has to know of it.
struct dt_query {
  __u8 type;
  __u8 ipv6;
  __u8 rcode;
  __u8 handed_over;  // user space has it, and must hear of all that follows
  __u16 question_size;
  __u16 tally;  // where it was counted, plus one
  __u16 bucket;
  __be16 ip_id;        // the request's, by which another node's recording knows it
  __u32 buffer_limit;  // of the server's socket
  __u64 table_hops;    // as in a dt_packet_record
  __u64 packet;        // the request's id; the reply's is the next
  // Each is zero until it has happened on this node.
  __u64 sent_at;
  __u64 delivered_at;
  __u64 replied_at;
  __u64 answered_at;
  __u64 request_skb;
  __u64 reply_skb;
  struct dt_socket_view asked;
  struct dt_socket_view served;
  struct dt_process process;
  __u64 question[DT_CHUNK_SIZE / 8];  // from the DNS header on
};

// The queries whose DNS ids lead here.
struct dt_query_set {
  __u64 open_since[DT_QUERY_WAYS];  // zero for a way that is free
  __u16 ids[DT_QUERY_WAYS];
  __u32 claims;
  __u32 unused;
  struct dt_query queries[DT_QUERY_WAYS];
};

// Values of dt_tally.tag that no hash takes.
enum { DT_TALLY_FREE, DT_TALLY_RETIRED, DT_TALLY_FIRST_TAG };

// Good answers between two namespaces, from one address and with one rcode.
struct dt_tally {
  __u64 tag;
  __u32 claims;
  __u32 touched;
  union dt_address server;
  __u32 client_netns;
  __u32 server_netns;
  __u16 server_port;
  __u8 ipv6;
  __u8 rcode;
  __u32 unused;
  __u64 total_ns;
  __s32 buckets[DT_TALLY_BUCKETS];
};
