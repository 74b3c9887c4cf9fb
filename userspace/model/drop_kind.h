// What a drop means, whatever a kernel calls it. capture/drop_table.cpp holds the kernel's names.
#pragma once

#include <cstdint>

namespace dnstrace {

enum class DropKind : uint8_t {
  other,

  // These say what was wrong. Without `Hop::has_reason` that is only likely, and a cause must confirm it.
  backlog_full,
  bad_checksum,
  bad_udp_checksum,
  fragment_lost,
  ipsec_policy,
  neighbour_failed,
  neighbour_table_full,
  netfilter,
  no_socket,
  other_host,
  qdisc,
  reverse_path,
  socket_full,
  tc_egress,
  tc_ingress,
  too_big,
  xdp,

  // These say only which part of the kernel dropped the packet.
  bridge,
  ip_input,
  ipsec_input,
  ipv6_forwarding,
  ipvs,
  netfilter_queue,  // it could not be put in an NFQUEUE
  open_vswitch,
  open_vswitch_upcall,
  packet_socket,  // a capture's or a raw socket's own copy
  queue_reader,   // an NFQUEUE's reader gave the verdict, or went away
  segmented,      // it goes on in pieces
  tc_redirect,
  tcp_input,
  tunnel_output,
  udp_input,  // on the way to a socket
  udp_queue,  // at a socket's receive queue
  udp_read,   // as the program reads it
  veth_crossing,
  veth_poll,
};

}  // namespace dnstrace
