// A packet passes the IP layer: sent, forwarded, held for a neighbour, encrypted, rejected, or given to a
// socket.
#include "lib/fast_path.h"
#include "lib/pairing.h"

static __always_inline int report_send(const struct net* net, const struct sk_buff* skb,
                                       const struct sighting* seen, enum dt_site site) {
  struct dt_packet_record* record = start_report(skb, seen, site);
  if (!record) return 0;
  place_on_route(record, skb, net, site != DT_SITE_SEND4);
  slot_for(skb)->netns = record->netns;
  // Only a datagram is always sent by its own process; socket.bpf.c names a TCP client.
  const struct dt_headers* headers = &seen->parsed.headers;
  if (headers->protocol == IPPROTO_UDP && !headers->tunnel && !(headers->flags & DT_ICMP_ERROR)) {
    read_process(&record->process);
    read_ipc_namespace(&record->process, record->netns);
  } else {
    record->process.pid = 0;
  }
  submit_record_and_wake_if_filling(record);
  return 0;
}

static __always_inline int on_send(const struct net* net, const struct sk_buff* skb, __u16 ethertype,
                                   enum dt_site site) {
  struct sighting seen;

  if (!sight_or_pair(skb, ethertype, net, NULL, &seen, site)) return 0;
  return report_send(net, skb, &seen, site);
}

static __noinline int on_send4(const struct net* net, const struct sk_buff* skb) {
  return on_send(net, skb, ETHERTYPE_IPV4, DT_SITE_SEND4);
}

static __noinline int on_send6(const struct net* net, const struct sk_buff* skb) {
  return on_send(net, skb, ETHERTYPE_IPV6, DT_SITE_SEND6);
}

static __always_inline bool sends_other_traffic(const struct sk_buff* skb) {
  // Here the data begins with the IP header.
  return !is_followed(skb) && is_plainly_not_followed((__u64)READ(skb, data));
}

ON_ENTRY(__ip_local_out) {
  // It may not be ports that lie there: see watch_look_alikes() in userspace/capture/ports.cpp.
  if (standby_bytes_type() && has_unwatched_ports_on_standby(ARG(3), IPV4_SIZE)) return 0;
  // Loading the arguments again spares most packets the saving of registers.
  barrier();
  return sends_other_traffic(ARG(3)) ? 0 : on_send4(ARG(1), ARG(3));
}

ON_ENTRY(ip6_local_out) {
  return sends_other_traffic(ARG(3)) ? 0 : on_send6(ARG(1), ARG(3));
}

// TCP over IPv6 comes this way, before it has an IP header.
ON_ENTRY(ip6_xmit) {
  const struct sk_buff* skb = ARG(2);
  const struct flowi6* flow = ARG(3);
  forget(skb);
  if (!control.live || READ(flow, __fl_common.flowic_proto) != IPPROTO_TCP) return 0;
  if (!settings.probe_target_count &&
      !ports_are_of_interest(READ(flow, uli.ports.sport), READ(flow, uli.ports.dport))) {
    return 0;
  }

  struct sighting seen;
  start_sighting(skb, &seen);
  struct dt_headers* headers = &seen.parsed.headers;
  headers->protocol = IPPROTO_TCP;
  headers->flags = DT_IPV6;
  bpf_core_read(&headers->src, sizeof(headers->src), &flow->saddr);
  bpf_core_read(&headers->dst, sizeof(headers->dst), &flow->daddr);
  union packet_start start;
  const __u64 transport = address_of(READ(skb, data));
  bpf_probe_read_kernel(&start.bytes[IPV6_SIZE], TRANSPORT_START_SIZE, (void*)transport);
  parse_transport(&seen.parsed, &start, transport);
  if (!identify(skb, &seen, DT_SITE_SEND6_TCP)) return 0;
  const struct sock* sk = ARG(1);
  return report_send(READ(sk, __sk_common.skc_net.net), skb, &seen, DT_SITE_SEND6_TCP);
}

static __always_inline int report_forward(struct report report, const struct sk_buff* skb, bool ipv6) {
  if (!report.record) return 0;
  const struct net_device* arrived_on = READ(skb, dev);
  place_on_route(report.record, skb, READ(arrived_on, nd_net.net), ipv6);
  submit_hop(report);
  return 0;
}

static __noinline int on_any_forward4(const struct sk_buff* skb) {
  return report_forward((struct report){.record = sight_and_start_report(skb, DT_SITE_FORWARD4)}, skb, false);
}

// Not inlined, so that most packets do not pay for its registers.
static __noinline int on_followed_forward4(const struct sk_buff* skb, struct dt_packet_slot* slot) {
  const struct report report = start_fast_report(skb, slot, network_header_of(skb), DT_SITE_FORWARD4);
  return report.record ? report_forward(report, skb, false) : on_any_forward4(skb);
}

ON_ENTRY(ip_forward) {
  struct dt_packet_slot* slot = own_slot_of(ARG(1));
  return slot ? on_followed_forward4(ARG(1), slot) : 0;
}

ON_ENTRY(ip6_forward) {
  const struct sk_buff* skb = ARG(1);
  if (!is_followed(skb)) return 0;
  return report_forward((struct report){.record = sight_and_start_report(skb, DT_SITE_FORWARD6)}, skb, true);
}

ON_ENTRY(__neigh_event_send) {
  const struct neighbour* neighbour = ARG(1);
  const struct sk_buff* skb = ARG(2);
  struct sighting seen;
  if (!skb || is_resolved(neighbour)) return 0;
  if (!sight_known(skb, &seen, DT_SITE_NEIGHBOUR)) return 0;
  struct dt_packet_record* record = start_report(skb, &seen, DT_SITE_NEIGHBOUR);
  if (!record) return 0;
  place_at_neighbour(record, neighbour);
  submit_record(record);
  return 0;
}

// The last place where a packet that goes into IPsec can be read.
ON_ENTRY(xfrm_output) {
  const struct sk_buff* skb = ARG(2);
  // A reassembled packet is in a buffer that no hook has seen.
  if (!is_followed(skb) && is_other_traffic(skb)) return 0;
  struct dt_packet_record* record = sight_and_start_report(skb, DT_SITE_ENCRYPT);
  if (!record) return 0;
  const struct dst_entry* route = route_of(skb);
  place_on_unknown_device(record, FETCH(route, dev));
  submit_record(record);
  return 0;
}

// These run before ICMP's rate limit, so they show every refusal.
static __always_inline int on_reject(const struct sk_buff* skb, __u8 type, __u8 code, __u32 mtu,
                                     enum dt_site site) {
  struct sighting seen;
  if (!is_icmp_error(site == DT_SITE_REJECT4 ? IPPROTO_ICMP : NEXT_ICMPV6, type)) return 0;
  // A reassembled packet is in a buffer that no hook has seen.
  if (!sight_any(skb, network_header_of(skb), bpf_ntohs(READ(skb, protocol)), &seen, site)) return 0;
  struct dt_packet_record* record = start_report(skb, &seen, site);
  if (!record) return 0;
  place_of_packet(record, skb);
  record->details.reject_type = type;
  record->details.reject_code = code;
  record->details.limit = mtu;
  record->details.length = READ(skb, len);
  submit_record(record);
  return 0;
}

ON_ENTRY(__icmp_send) {
  return on_reject(ARG(1), (__u64)ARG(2), (__u64)ARG(3), bpf_ntohl((__u64)ARG(4)), DT_SITE_REJECT4);
}

ON_ENTRY(icmp6_send) {
  return on_reject(ARG(1), (__u64)ARG(2), (__u64)ARG(3), (__u64)ARG(4), DT_SITE_REJECT6);
}

static __always_inline bool takes_udp_or_tcp(const struct sock* sk) {
  const __u16 family = READ(sk, __sk_common.skc_family);
  return (family == FAMILY_IPV4 || family == FAMILY_IPV6) && READ(sk, sk_type) != SOCK_RAW;
}

static __noinline int on_any_delivery(const struct sock* sk, const struct sk_buff* skb) {
  if (!takes_udp_or_tcp(sk)) return 0;
  struct sighting seen;

  if (!sight_or_pair(skb, bpf_ntohs(READ(skb, protocol)), NULL, sk, &seen, DT_SITE_DELIVER)) return 0;
  struct dt_packet_record* record = start_report(skb, &seen, DT_SITE_DELIVER);
  if (!record) return 0;
  place_in_socket(record, sk);
  if (record->headers.protocol == IPPROTO_UDP) {
    record->details.limit = READ(sk, sk_rcvbuf);
  } else {
    record->details.limit = READ(sk, sk_max_ack_backlog);
    if (is_opening_syn(record->headers.tcp_flags) && READ(sk, sk_ack_backlog) > record->details.limit) {
      record->notes |= DT_NOTE_QUEUE_FULL;
    }
  }
  if (settings.may_stand_by) {
    submit_record_and_wake_if_filling(record);
  } else {
    submit_record(record);
  }
  return 0;
}

static __noinline bool report_fast_delivery(const struct sock* sk, const struct sk_buff* skb,
                                            struct dt_packet_slot* slot) {
  if (!takes_udp_or_tcp(sk)) return false;
  const struct report report = start_fast_report(skb, slot, network_header_of(skb), DT_SITE_DELIVER);
  if (!report.record) return false;
  place_in_socket(report.record, sk);
  report.record->details.limit = READ(sk, sk_rcvbuf);
  submit_hop(report);
  return true;
}

static __always_inline bool delivers_other_traffic(const struct sk_buff* skb) {
  if (settings.probe_target_count) return is_other_traffic(skb);
  // The data begins with the ports. Whatever a socket of another kind has there, it is of no interest.
  return bytes_type() && are_unwatched(PEEK(__u32, READ(skb, data), 0));
}

static __always_inline int on_delivery(const struct sock* sk, const struct sk_buff* skb) {
  struct dt_packet_slot* slot = own_slot_of(skb);
  // The fast path cannot pair an answer with a query from before the waking.
  const bool is_done =
      slot ? !settings.pairs_queries && report_fast_delivery(sk, skb, slot) : delivers_other_traffic(skb);
  return is_done ? 0 : on_any_delivery(sk, skb);
}

// Not inlined, so that most packets do not pay for its registers.
static __noinline int on_delivery_after_standby_test(const struct sock* sk, const struct sk_buff* skb) {
  return on_delivery(sk, skb);
}

// UDP and TCP, of both families, run the socket's filter once they have found the socket.
ON_ENTRY(sk_filter_trim_cap) {
  if (!standby_bytes_type()) return on_delivery(ARG(1), ARG(2));
  if (has_unwatched_ports_on_standby(ARG(2), 0)) return 0;
  barrier();
  return on_delivery_after_standby_test(ARG(1), ARG(2));
}
