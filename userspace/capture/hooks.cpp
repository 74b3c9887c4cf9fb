#include "capture/hooks.h"

#include <array>

namespace dnstrace {

std::span<const Hook> all_hooks() {
  using enum Hook::Type;
  using enum Hook::Guards;
  static constexpr auto kHooks = std::to_array<Hook>({
      {"netif_receive_skb", tracepoint, path, "packets arriving on devices"},
      {"net_dev_start_xmit", tracepoint, path, "packets leaving on devices"},
      {"kfree_skb", tracepoint, path, "drops"},
      {"sk_filter_trim_cap", entry, path, "delivery to sockets"},
      {"__ip_local_out", entry, nothing, "who sends over IPv4"},
      {"ip6_local_out", entry, nothing, "who sends over IPv6", "ipv6"},
      {"ip6_xmit", entry, nothing, "the start of TCP segments over IPv6", "ipv6"},
      {"ip_forward", entry, nothing, "IPv4 routing decisions"},
      {"ip6_forward", entry, nothing, "IPv6 routing decisions", "ipv6"},
      {"__neigh_event_send", entry, nothing, "waits for ARP and neighbour discovery"},
      {"__icmp_send", entry, nothing, "IPv4 rejections"},
      {"icmp6_send", entry, nothing, "IPv6 rejections", "ipv6"},
      {"tcp_connect", entry, nothing, "the kubelet's probes"},
      {"tcp_close", entry, nothing, "when a probe gives up"},
      {"udp_sendmsg", exit, nothing, "IPv4 datagrams that were never sent", "", 3},
      {"udpv6_sendmsg", exit, nothing, "IPv6 datagrams that were never sent", "ipv6", 3},
      {"__ip4_datagram_connect", exit, nothing, "failed UDP connects over IPv4", "", 3},
      {"__ip6_datagram_connect", exit, nothing, "failed UDP connects over IPv6", "ipv6", 3},
      {"tcp_v4_connect", exit, nothing, "failed TCP connects over IPv4", "", 3},
      {"tcp_v6_connect", exit, nothing, "failed TCP connects over IPv6", "ipv6", 3},
      {"generic_xdp_tx", entry, nothing, "packets that generic XDP programs send on"},
      {"bpf_prog_run_generic_xdp", entry, nothing, "packets that the kernel moves for an XDP program", "", 0,
       true},
      {"xdp_exception", tracepoint, nothing, "whether an XDP program aborted or dropped"},
      {"__nf_conntrack_confirm", exit, new_entries, "new conntrack entries and their clashes", "nf_conntrack",
       1},
      {"early_drop", exit, nothing, "a full conntrack table", "nf_conntrack", 2},
      {"nft_nat_eval", entry, nothing, "which nftables rule translates", "nft_nat"},
      {"nft_nat_inet_eval", entry, nothing, "which rule of an inet table translates", "nft_nat"},
      {"nft_do_chain", exit, nothing, "which nftables chain drops", "nf_tables", 2},
      {"nft_immediate_eval", entry, nft_rules, "which nftables rule jumps or drops", "nf_tables"},
      {"nft_lookup_eval", exit, nft_rules, "jumps and drops by nftables verdict maps", "nf_tables", 3},
      {"nft_target_eval_xt", exit, nft_rules, "which iptables-nft rule rejects or translates", "nft_compat",
       3},
      {"nft_reject_inet_eval", entry, nft_rules, "which rule of an inet table rejects", "nft_reject_inet"},
      {"nft_reject_ipv4_eval", entry, nft_rules, "which rule of an ip table rejects", "nft_reject_ipv4"},
      {"nft_reject_ipv6_eval", entry, nft_rules, "which rule of an ip6 table rejects", "nft_reject_ipv6"},
      {"ipt_do_table", exit, nothing, "which iptables-legacy table drops", "ip_tables", 3},
      {"ip6t_do_table", exit, nothing, "which ip6tables-legacy table drops", "ip6_tables", 3},
  });
  return kHooks;
}

std::vector<std::string> removable_hooks() {
  std::vector<std::string> names{std::string(kPageReading), std::string(kDirectReading)};
  for (const Hook& hook : all_hooks()) names.emplace_back(hook.name);
  return names;
}

}  // namespace dnstrace
