#include "capture/drop_table.h"

#include <fnmatch.h>

#include "base/lists.h"

namespace dnstrace {

std::span<const DropPattern> drop_table() {
  using enum DropKind;
  constexpr const char* kAny = "*";
  constexpr const char* kNoReason = "";
  static constexpr auto kTable = std::to_array<DropPattern>({
      // A capture gets a copy of each packet, and what becomes of that copy says nothing.
      {kAny, "packet_*", packet_socket},
      {kAny, "tpacket_*", packet_socket},
      {kAny, "raw_*", packet_socket},
      {kAny, "rawv6_*", packet_socket},

      // The reason says what was wrong. Linux 5.17 began to give reasons, and each release adds some.
      {"NO_SOCKET", kAny, no_socket},
      {"SOCKET_RCVBUFF", kAny, socket_full},
      {"PROTO_MEM", kAny, socket_full},
      {"UDP_CSUM", kAny, bad_udp_checksum},
      {"*_CSUM", kAny, bad_checksum},
      {"OTHERHOST", kAny, other_host},
      {"IP_RPFILTER", kAny, reverse_path},
      {"PKT_TOO_BIG", kAny, too_big},
      {"FRAG_*", kAny, fragment_lost},
      {"NEIGH_CREATEFAIL", kAny, neighbour_table_full},
      {"NEIGH_*", kAny, neighbour_failed},
      {"CPU_BACKLOG", kAny, backlog_full},
      {"*QDISC*", kAny, qdisc},
      {"FQ_*", kAny, qdisc},
      {"CAKE_FLOOD", kAny, qdisc},
      {"FULL_RING", kAny, qdisc},
      {"XFRM*", kAny, ipsec_policy},
      {"XDP", kAny, xdp},
      {"TC_INGRESS", kAny, tc_ingress},
      {"TC_EGRESS", kAny, tc_egress},
      {"TC_*", "__netif_receive_skb*", tc_ingress},
      {"TC_*", "sch_handle_ingress", tc_ingress},
      {"TC_*", kAny, tc_egress},

      // Without a reason, the function suggests one.
      {kNoReason, "ip_rcv_finish*", reverse_path},
      {kNoReason, "br_nf_pre_routing_finish", reverse_path},
      {kNoReason, "*_finish_output2", neighbour_table_full},
      {kNoReason, "enqueue_to_backlog", backlog_full},
      {kNoReason, "kfree_skb_list", qdisc},
      {kNoReason, "__dev_xmit_skb", qdisc},
      {kNoReason, "*codel*", qdisc},
      {kNoReason, "*_dequeue", qdisc},
      {kNoReason, "*_enqueue", qdisc},
      {kNoReason, "__netif_receive_skb*", tc_ingress},
      {kNoReason, "sch_handle_ingress", tc_ingress},
      {kNoReason, "__dev_queue_xmit", tc_egress},
      {kNoReason, "sch_handle_egress", tc_egress},
      {kNoReason, "xfrm_output", segmented},
      {kNoReason, "*forward_skb*", veth_crossing},

      // The function says where it happened, whatever other reason it gives.
      {kAny, "*xdp*", xdp},
      {kAny, "veth_poll", veth_poll},
      {kAny, "br_*", bridge},
      {kAny, "ovs_dp_process_packet", open_vswitch_upcall},
      {kAny, "ovs_ct_*", other},
      {kAny, "ovs_vport_*", other},
      {kAny, "ovs_*", open_vswitch},
      {kAny, "do_execute_actions", open_vswitch},
      {kAny, "skb_do_redirect", tc_redirect},
      {kAny, "xfrm_input", ipsec_input},
      {kAny, "ip6_forward", ipv6_forwarding},
      {kAny, "vxlan_xmit*", tunnel_output},
      {kAny, "*neigh*", neighbour_failed},
      {kAny, "*_error_report", neighbour_failed},
      {kAny, "*purge*", neighbour_failed},
      {kAny, "tcp_v[46]_rcv", tcp_input},
      {kAny, "*udp*queue_rcv*", udp_queue},
      {kAny, "*udp*recvmsg", udp_read},
      {kAny, "*first_packet_length", udp_read},
      {kNoReason, "*udp*_rcv*", udp_input},
      {kNoReason, "ip*_rcv*", ip_input},
      {kAny, "nf_queue*", netfilter_queue},
      {kAny, "nf*_reinject", queue_reader},
      {kAny, "ip_vs*", ipvs},
      {kAny, "nf_hook_slow", netfilter},
      {"NETFILTER_DROP", kAny, netfilter},
  });
  return kTable;
}

void DropClassifier::classify(Hop& drop) {
  drop.has_reason = !drop.reason.empty() && drop.reason != "NOT_SPECIFIED";
  const auto [entry, added] = known_.try_emplace({drop.reason, drop.function}, DropKind::other);
  if (added) {
    const std::string reason(drop.has_reason ? drop.reason : "");
    const std::string function(drop.function);
    const DropPattern* row = first_of(drop_table(), [&](const DropPattern& each) {
      return fnmatch(each.reason, reason.c_str(), 0) == 0 && fnmatch(each.function, function.c_str(), 0) == 0;
    });
    if (row != nullptr) entry->second = row->kind;
  }
  drop.drop_kind = entry->second;
}

}  // namespace dnstrace
