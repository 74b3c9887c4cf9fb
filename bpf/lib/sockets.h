// Reports what a process does with a socket.
#pragma once

#include "lib/report.h"

enum {
  ERROR_NOT_PERMITTED = 1,
  ERROR_ACCESS = 13,
  ERROR_INVALID = 22,
  ERROR_NO_ADDRESS = 99,
  ERROR_NETWORK_DOWN = 100,
  ERROR_NETWORK_UNREACHABLE = 101,
  ERROR_HOST_UNREACHABLE = 113,
};

static __always_inline bool is_mapped_ipv4(const union dt_address* address) {
  return !address->words[0] && ((const __be32*)address)[2] == bpf_htonl(0xffff);
}

static __always_inline void read_socket_ports(const struct sock* sk, struct dt_headers* headers) {
  headers->src_port = BPF_CORE_READ((const struct inet_sock*)sk, inet_sport);
  headers->dst_port = READ(sk, __sk_common.skc_dport);
}

static __always_inline void read_socket_addresses(const struct sock* sk, struct dt_headers* headers,
                                                  bool ipv6) {
  if (ipv6) {
    headers->flags = DT_IPV6;
    bpf_core_read(&headers->src, sizeof(headers->src), &sk->__sk_common.skc_v6_rcv_saddr);
    bpf_core_read(&headers->dst, sizeof(headers->dst), &sk->__sk_common.skc_v6_daddr);
  } else {
    headers->src.v4 = READ(sk, __sk_common.skc_rcv_saddr);
    headers->dst.v4 = READ(sk, __sk_common.skc_daddr);
  }
}

static __always_inline bool is_connected_over_ipv6(const struct sock* sk) {
  if (READ(sk, __sk_common.skc_family) != FAMILY_IPV6) return false;
  union dt_address peer;
  bpf_core_read(&peer, sizeof(peer), &sk->__sk_common.skc_v6_daddr);
  return !is_mapped_ipv4(&peer);
}

static __always_inline void report_socket(const struct sock* sk, struct dt_socket_record* record,
                                          enum dt_socket_action action) {
  record->type = DT_RECORD_SOCKET;
  record->action = action;
  record->socket = address_of(sk) >> 6;
  record->netns = netns_of_socket(sk);
  if (record->process.pid) read_ipc_namespace(&record->process, record->netns);
  record->time = bpf_ktime_get_ns();
  record->table_hops = table_hops();
  if (bpf_ringbuf_output(&records, record, sizeof(*record), BPF_RB_NO_WAKEUP)) {
    __sync_fetch_and_add(&control.lost_records, 1);
  }
}
