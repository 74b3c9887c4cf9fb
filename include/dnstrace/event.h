// The records that BPF programs write to the ring buffer. Compiles as BPF C and as C++.
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

enum dt_record_type {
  DT_RECORD_VOID,  // begun, and then given up
  DT_RECORD_PACKET,
  DT_RECORD_BYTES,
  DT_RECORD_SOCKET,
  DT_RECORD_RULE_PATH,
  DT_RECORD_FILTER,
  DT_RECORD_DETAIL,
  DT_RECORD_DATAGRAM,        // a dt_packet_record with `datagram` in place of `headers`
  DT_RECORD_ENCRYPTED_DROP,  // a dt_packet_record of a packet that came in encrypted, and has only outer
                             // headers
  DT_RECORD_QUERY,           // a dt_query; see standby.h
};

// Where a packet was seen, in the order of its way through a namespace. Hooks compare these.
enum dt_site {
#define DT_HOP(site, ...) DT_SITE_##site,
#define DT_HOOK(...)
#include "dnstrace/hooks.def"
#undef DT_HOP
#undef DT_HOOK
  DT_SITE_COUNT,
};

// Why a flow is followed, and which way a packet travels in it. Zero means not followed.
enum dt_role {
  DT_ROLE_DNS = 1,
  DT_ROLE_PROBE = 2,
  DT_ROLE_REPLY = 4,
  DT_ROLE_HANDSHAKE = 8,  // of a connection that a DNS server opens
};

// Tunnels are numbered in userspace/model/tunnel.h. Programs learn those over UDP from dt_control.port_uses.
enum { DT_TUNNEL_IPIP = 1, DT_TUNNEL_WIREGUARD = 4, DT_TUNNEL_IPSEC = 5, DT_TUNNEL_BITS = 4 };

enum dt_header_flag {
  DT_IPV6 = 1,
  DT_OUTER_IPV6 = 2,
  DT_ICMP_ERROR = 4,  // the tuple is the one that the error quotes; the outer source sent the error
  DT_FRAGMENT = 8,
};

// What happened to a packet since its last record.
enum dt_note {
  DT_NOTE_NEW_ENTRY = 1,     // conntrack made an entry for it
  DT_NOTE_OLD_ENTRY = 2,     // at a drop: its entry was in the table already
  DT_NOTE_CLASH = 4,         // its entry could not be inserted
  DT_NOTE_TABLE_FULL = 8,    // conntrack had no room for an entry
  DT_NOTE_XDP_ABORTED = 16,  // as against XDP_DROP
  DT_NOTE_QUEUE_FULL = 32,   // a SYN met a full accept queue
  DT_NOTE_OTHER_HOST = 64,   // the frame was for another MAC address
  DT_NOTE_CAME_IN = 128,     // on a device; given at a drop, and when first seen after it was received
};

enum { DT_NAME_SIZE = 16, DT_CHUNK_SIZE = 272, DT_FILTER_NAME_SIZE = 256, DT_MAX_JUMPS = 32 };

// IPv4 uses the first four bytes and leaves the rest zero.
union dt_address {
  __u32 v4;
  __u64 words[2];
};

// The innermost headers of a packet. Addresses, ports and the IP id are in network order.
struct dt_headers {
  union dt_address src;
  union dt_address dst;
  union dt_address outer_src;
  union dt_address outer_dst;
  __u32 seq;  // for UDP, the first four bytes of the payload: a DNS id and flags
  __u32 ack;
  __u32 payload_size;
  __u16 src_port;
  __u16 dst_port;
  __u8 protocol;
  __u8 flags;  // dt_header_flag
  __u8 tcp_flags;
  __u8 tunnel;
  __u8 icmp_type;
  __u8 icmp_code;
  __u16 ip_id;
};

// The start of a whole UDP datagram over IPv4 with no options, as it is on the wire.
union dt_datagram {
  __u64 words[4];
  __u32 halves[8];
  struct {
    __u16 version_and_service;
    __u16 length;
    __u16 ip_id;
    __u16 fragment;
    __u16 hops_and_protocol;
    __u16 header_checksum;
    __u32 src;
    __u32 dst;
    __u16 src_port;
    __u16 dst_port;
    __u16 udp_length;
  } fields;
};

struct dt_process {
  __u32 pid;
  __u32 ipc_namespace;  // only on the node's own network, where it tells the pods apart
  char name[DT_NAME_SIZE];
} __attribute__((aligned(8)));

struct dt_drop {
  __u64 location;
  __u32 reason;
  __s32 route_error;
};

struct dt_details {
  __u32 nat_path;  // the dt_rule_record path that translated it since its last record, or zero
  union {
    __u32 limit;  // reject sites: the MTU; deliver: the receive buffer's or the accept queue's size
    __u32 vni;    // drop site: of a tunnel over UDP, or zero
  };
  __u32 length;  // reject and drop sites
  __u8 mac[6];   // with DT_NOTE_OTHER_HOST: the frame's destination
  union {
    struct {
      __u8 reject_type;  // reject sites: the ICMP error that the kernel answers with
      __u8 reject_code;
    };
    __u16 tc_words[3];  // drop site: the low halves of what tc programs know as cb[2] to cb[4]
  };
};

struct dt_packet_record {
  __u8 type;
  __u8 site;       // dt_site
  __u8 role;       // dt_role
  __u8 conntrack;  // zero without an entry, else ip_conntrack_info plus one
  __u32 netns;
  __u64 time;
  __u64 table_hops;  // how many hops had gone into the hop table before it; in the table, with it
  __u64 packet;      // stays the same for as long as one sk_buff carries the packet
  __u32 ifindex;
  __u32 mark;
  char device[DT_NAME_SIZE];
  union {
    union dt_address next_hop;  // send, forward and neighbour sites
    struct dt_drop drop;        // hook sites have its location too
  };
  union {
    struct dt_process process;  // send sites
    struct dt_details details;
  };
  __u8 first_sight;
  __u8 next_hop_ipv6;
  __u8 notes;  // dt_note
  union {
    __u8 more_follow;  // an encrypted drop: this CPU reports no more of them until the next tick
    __u8 has_twin;     // another drop, with --standby: a copy of the packet still exists
  };
  union {
    __u32 outer_id;  // inside WireGuard or IPsec: from the session's number and the packet's; never zero
    __u32 redirect_target;  // otherwise, at a drop: what a program on this CPU last redirected to, plus one
  };
  union {
    struct dt_headers headers;
    union dt_datagram datagram;
  };
};

// A place in the hop table, which holds a dt_packet_record up to the end of its `datagram`. See
// bpf/lib/hop_table.h.
struct dt_table_hop {
  __u64 words[(__builtin_offsetof(struct dt_packet_record, datagram) + sizeof(union dt_datagram)) / 8];
};

// Of type DT_RECORD_PACKET too. It spares the first sight of a datagram a dt_bytes_record.
struct dt_packet_with_bytes {
  struct dt_packet_record packet;
  __u8 bytes[DT_CHUNK_SIZE];  // as much of the payload as fits
};

// A piece of payload. The pieces precede the packet record that they belong to.
struct dt_bytes_record {
  __u8 type;
  __u8 unused;
  __u16 size;
  __u32 offset;
  __u64 packet;
  __u8 bytes[DT_CHUNK_SIZE];
};

enum dt_detail { DT_DETAIL_ETHERNET_HEADERS, DT_DETAIL_IP_HEADERS, DT_DETAIL_STACK };
enum { DT_DETAIL_SIZE = 256 };

// More about the sighting of that packet at that time, which is sent only on request.
struct dt_detail_record {
  __u8 type;
  __u8 detail;  // dt_detail
  __u16 size;
  __u32 payload_size;
  __u64 packet;
  __u64 time;
  __u64 bytes[DT_DETAIL_SIZE / 8];  // the headers up to the payload, or return addresses
};

enum dt_socket_action {
  DT_SOCKET_CONNECT,
  DT_SOCKET_CLOSE,
  DT_SOCKET_CONNECT_FAILED,
  DT_SOCKET_SEND_FAILED,
  DT_SOCKET_AIM,              // the address that a cgroup's program is about to be shown
  DT_SOCKET_CONNECT_REFUSED,  // by such a program
};

struct dt_socket_record {
  __u8 type;
  __u8 action;  // dt_socket_action
  __u8 role;
  __u8 unused;
  __u32 netns;
  __u64 time;
  __u64 table_hops;  // as in a dt_packet_record
  struct dt_headers headers;
  struct dt_process process;
  __s32 error;
  __u32 socket;      // tells it from the other sockets of the moment
  __u32 parent_pid;  // only for a TCP connection to a DNS port
  __u32 padding;
};

enum dt_rule_step { DT_RULE_JUMP, DT_RULE_NFT, DT_RULE_LEGACY };

// Describes a way through a ruleset, which other records then name by number. The chains jumped to come
// first, a record each. A path is described anew each second, and whenever its table gains a rule.
struct dt_rule_record {
  __u8 type;
  __u8 step;    // dt_rule_step
  __u8 family;  // NFPROTO_*
  __u8 hook;    // NF_INET_*, for a legacy table
  __u8 policy_drops;
  __u8 guessed_layout;  // the kernel has no BTF for these structs
  __u8 by_rule;
  __u8 jump;  // which jump this is; in the last record, how many there were
  __u32 path;
  __u32 netns;
  __u64 rule_handle;  // zero if it could not be found
  char table[DT_FILTER_NAME_SIZE];
  char chain[DT_FILTER_NAME_SIZE];
};

// Netfilter dropped a packet at the end of this path.
struct dt_filter_record {
  __u8 type;
  __u8 unused[3];
  __u32 path;
  __u64 packet;
  __u64 table_hops;
};

#ifdef __cplusplus
#define DT_ASSERT_SIZE(type, size) static_assert(sizeof(type) == (size))
#else
#define DT_ASSERT_SIZE(type, size) _Static_assert(sizeof(struct type) == (size), #type)
#endif
DT_ASSERT_SIZE(dt_headers, 88);
DT_ASSERT_SIZE(dt_packet_record, 192);
DT_ASSERT_SIZE(dt_bytes_record, 288);
DT_ASSERT_SIZE(dt_socket_record, 152);
DT_ASSERT_SIZE(dt_rule_record, 536);
DT_ASSERT_SIZE(dt_filter_record, 24);
DT_ASSERT_SIZE(dt_detail_record, 280);
