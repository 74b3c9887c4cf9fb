#include "capture/hooks.h"

#include <array>
#include <map>

namespace dnstrace {

std::span<const Hook> all_hooks() {
  using enum Hook::Type;
  using enum HookRole;
  static constexpr auto kHooks = std::to_array<Hook>({
      {"netif_receive_skb", tracepoint, receive, "packets arriving on devices"},
      {"net_dev_start_xmit", tracepoint, transmit, "packets leaving on devices"},
      {"kfree_skb", tracepoint, drop, "drops"},
      {"sk_filter_trim_cap", entry, deliver, "delivery to sockets"},
      {"__ip_local_out", entry, none, "who sends over IPv4"},
      {"ip6_local_out", entry, none, "who sends over IPv6", "ipv6"},
      {"ip6_xmit", entry, none, "the start of TCP segments over IPv6", "ipv6"},
      {"ip_forward", entry, none, "IPv4 routing decisions"},
      {"ip6_forward", entry, none, "IPv6 routing decisions", "ipv6"},
      {"__neigh_event_send", entry, none, "waits for ARP and neighbour discovery"},
      {"skb_expand_head", exit, none, "packets that are moved for a device's headers", "", 2, true},
      {"skb_realloc_headroom", exit, none, "packets that are copied for a device's headers", "", 2},
      {"xfrm_output", entry, none, "packets that go into IPsec", "", 0, true},
      {"__icmp_send", entry, none, "IPv4 rejections"},
      {"icmp6_send", entry, none, "IPv6 rejections", "ipv6"},
      {"tcp_connect", entry, none, "the kubelet's probes"},
      {"tcp_close", entry, none, "when a probe gives up"},
      {"udp_sendmsg", exit, none, "IPv4 datagrams that were never sent", "", 3},
      {"udpv6_sendmsg", exit, none, "IPv6 datagrams that were never sent", "ipv6", 3},
      {"__ip4_datagram_connect", exit, none, "failed UDP connects over IPv4", "", 3},
      {"__ip6_datagram_connect", exit, none, "failed UDP connects over IPv6", "ipv6", 3},
      {"tcp_v4_connect", exit, none, "failed TCP connects over IPv4", "", 3},
      {"tcp_v6_connect", exit, none, "failed TCP connects over IPv6", "ipv6", 3},
      {"generic_xdp_tx", entry, none, "packets that generic XDP programs send on"},
      {"bpf_prog_run_generic_xdp", entry, none, "packets that the kernel moves for an XDP program", "", 0,
       true},
      {"xdp_exception", tracepoint, none, "whether an XDP program aborted or dropped"},
      {"__nf_conntrack_confirm", exit, new_entry, "new conntrack entries and their clashes", "nf_conntrack",
       1},
      {"early_drop", exit, none, "a full conntrack table", "nf_conntrack", 2},
      {"nft_nat_eval", entry, none, "which nftables rule translates", "nft_nat"},
      {"nft_nat_inet_eval", entry, none, "which rule of an inet table translates", "nft_nat"},
      {"nft_do_chain", exit, none, "which nftables chain drops", "nf_tables", 2},
      {"nft_immediate_eval", entry, nft_verdict, "which nftables rule jumps or drops", "nf_tables"},
      {"nft_lookup_eval", exit, nft_verdict, "jumps and drops by nftables verdict maps", "nf_tables", 3},
      {"nft_target_eval_xt", exit, nft_verdict, "which iptables-nft rule rejects or translates", "nft_compat",
       3},
      {"nft_reject_inet_eval", entry, nft_verdict, "which rule of an inet table rejects", "nft_reject_inet"},
      {"nft_reject_ipv4_eval", entry, nft_verdict, "which rule of an ip table rejects", "nft_reject_ipv4"},
      {"nft_reject_ipv6_eval", entry, nft_verdict, "which rule of an ip6 table rejects", "nft_reject_ipv6"},
      {"ipt_do_table", exit, none, "which iptables-legacy table drops", "ip_tables", 3},
      {"ip6t_do_table", exit, none, "which ip6tables-legacy table drops", "ip6_tables", 3},
  });
  return kHooks;
}

std::string_view witness_of(std::string_view module) {
  static const std::map<std::string_view, std::string_view> kWitnesses{
      {"ipv6", "ipv6_rcv"},
      {"nf_conntrack", "nf_conntrack_in"},
      {"nf_tables", "nft_register_expr"},
      {"nft_nat", "nft_nat_dump"},
      {"nft_compat", "nft_target_select_ops"},
      {"nft_reject_inet", "nft_reject_inet_module_init"},
      {"nft_reject_ipv4", "nft_reject_ipv4_module_init"},
      {"nft_reject_ipv6", "nft_reject_ipv6_module_init"},
      {"ip_tables", "ipt_register_table"},
      {"ip6_tables", "ip6t_register_table"}};
  return module.empty() ? module : kWitnesses.at(module);
}

std::vector<std::string> removable_hooks() {
  std::vector<std::string> names{std::string(kPageReading), std::string(kDirectReading)};
  for (const Hook& hook : all_hooks()) names.emplace_back(hook.name);
  return names;
}

}  // namespace dnstrace
