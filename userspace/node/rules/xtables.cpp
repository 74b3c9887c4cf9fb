#include "node/rules/xtables.h"

// The C library's network headers must precede the kernel's.
#include <netinet/in.h>

#include <linux/netfilter/nf_nat.h>
#include <linux/netfilter/xt_CT.h>
#include <linux/netfilter/xt_NFQUEUE.h>
#include <linux/netfilter/xt_TPROXY.h>
#include <linux/netfilter/xt_conntrack.h>
#include <linux/netfilter/xt_mark.h>
#include <linux/netfilter/xt_multiport.h>
#include <linux/netfilter/xt_tcpudp.h>

namespace dnstrace {
namespace {

// UDP's and TCP's structs begin alike, and share the meaning of their inversion bits.
void add_ports(const xt_udp& ports, uint8_t inverted, ParsedRule& rule) {
  const auto add = [&](Field field, uint16_t low, uint16_t high, uint8_t bit) {
    if (low == 0 && high == UINT16_MAX && (inverted & bit) == 0) return;
    rule.conditions.push_back({{field, 2}, {{port_value(low), port_value(high)}}, (inverted & bit) != 0});
  };
  add(Field::src_port, ports.spts[0], ports.spts[1], XT_UDP_INV_SRCPT);
  add(Field::dst_port, ports.dpts[0], ports.dpts[1], XT_UDP_INV_DSTPT);
}

void add_port_list(const xt_multiport_v1& list, ParsedRule& rule) {
  Condition condition{
      {list.flags == XT_MULTIPORT_SOURCE ? Field::src_port : Field::dst_port, 2}, {}, list.invert != 0};
  if (list.flags == XT_MULTIPORT_EITHER) condition.operand.field = Field::unknown;
  const size_t count = std::min<size_t>(list.count, XT_MULTI_PORTS);
  for (size_t i = 0; i < count; i++) {
    const uint16_t low = list.ports[i];
    if (list.pflags[i] != 0 && i + 1 < count) i++;
    condition.ranges.emplace_back(port_value(low), port_value(list.ports[i]));
  }
  rule.conditions.push_back(std::move(condition));
}

void add_states(uint32_t states, bool inverted, ParsedRule& rule) {
  // The higher bits stand for NAT and for untracked packets.
  constexpr uint32_t kPlainStates = 0xf;
  const Value none = raw_value(uint32_t{0});
  const Field field = (states & ~kPlainStates) == 0 ? Field::conntrack : Field::unknown;
  rule.conditions.push_back({{field, sizeof(states), raw_value(states)}, {{none, none}}, !inverted});
}

// An ICMP type and code stand where a source port would.
void add_icmp_type(ByteSpan data, ParsedRule& rule) {
  const auto [type, first_code, last_code, inverted] = read_as<std::array<uint8_t, 4>>(data);
  rule.conditions.push_back({{Field::src_port, 2},
                             {{port_value(type << 8 | first_code), port_value(type << 8 | last_code)}},
                             inverted != 0});
}

nf_nat_range range_of(const Extension& target, bool ipv6) {
  if (target.revision != 0 || ipv6) return read_as<nf_nat_range>(target.data);
  const nf_nat_ipv4_range old = read_as<nf_nat_ipv4_multi_range_compat>(target.data).range[0];
  return {old.flags, {.ip = old.min_ip}, {.ip = old.max_ip}, old.min, old.max};
}

void add_translation(const Extension& target, bool ipv6, ParsedRule& rule) {
  const nf_nat_range range = range_of(target, ipv6);
  const Value first = raw_value(range.min_addr).substr(0, ipv6 ? 16 : 4);
  if ((range.flags & NF_NAT_RANGE_MAP_IPS) == 0 || !raw_value(range.max_addr).starts_with(first)) return;
  rule.new_address = Address::from_bytes(bytes_of(first));
  if ((range.flags & NF_NAT_RANGE_PROTO_SPECIFIED) != 0) rule.new_port = ntohs(range.min_proto.all);
}

}  // namespace

void add_match(const Extension& match, ParsedRule& rule) {
  const ByteSpan data = match.data;
  if (match.name == "comment") {
    rule.add_comment(bounded_string(reinterpret_cast<const char*>(data.data()), data.size()));
  } else if (match.name == "udp") {
    add_ports(read_as<xt_udp>(data), read_as<xt_udp>(data).invflags, rule);
  } else if (match.name == "tcp") {
    const auto tcp = read_as<xt_tcp>(data);
    add_ports(read_as<xt_udp>(data), tcp.invflags, rule);
    rule.has_other_conditions |= tcp.flg_mask != 0 || tcp.option != 0;
  } else if (match.name == "icmp6") {
    add_icmp_type(data, rule);
  } else if (match.name == "multiport" && match.revision == 1) {
    add_port_list(read_as<xt_multiport_v1>(data), rule);
  } else if (match.name == "mark" && match.revision == 1) {
    const auto mark = read_as<xt_mark_mtinfo1>(data);
    const Value wanted = raw_value(mark.mark);
    rule.conditions.push_back(
        {{Field::mark, wanted.size(), raw_value(mark.mask)}, {{wanted, wanted}}, mark.invert != 0});
  } else if (match.name == "conntrack" && match.revision >= 2) {
    const auto info = read_as<xt_conntrack_mtinfo2>(data);
    if ((info.match_flags & XT_CONNTRACK_STATE) != 0)
      add_states(info.state_mask, (info.invert_flags & XT_CONNTRACK_STATE) != 0, rule);
    rule.has_other_conditions |= (info.match_flags & ~(XT_CONNTRACK_STATE | XT_CONNTRACK_STATE_ALIAS)) != 0;
  } else {
    rule.checks_reverse_path |= match.name == "rpfilter";
    rule.has_other_conditions = true;
  }
}

void add_target(const Extension& target, bool ipv6, ParsedRule& rule) {
  const std::string& name = target.name;
  if (name == "REJECT") rule.verdict.kind = Verdict::Kind::reject;
  if (name == "MASQUERADE" || name == "SNAT") rule.verdict.kind = Verdict::Kind::snat;
  if (name == "DNAT" || name == "REDIRECT" || name == "NETMAP") rule.verdict.kind = Verdict::Kind::dnat;
  if (name == "DNAT") add_translation(target, ipv6, rule);
  if (name == "REDIRECT") rule.local_port = ntohs(range_of(target, ipv6).min_proto.all);
  if (name == "TPROXY") {
    rule.is_tproxy = true;
    rule.local_port = ntohs(target.revision == 0 ? read_as<xt_tproxy_target_info>(target.data).lport
                                                 : read_as<xt_tproxy_target_info_v1>(target.data).lport);
  }
  if (name == "NFQUEUE") {
    const auto info = read_as<xt_NFQ_info_v1>(target.data);
    rule.queue_to(info.queuenum, target.revision == 0 ? 1 : info.queues_total);
  }
  if (name == "NOTRACK" || (name == "CT" && (read_as<uint16_t>(target.data) & XT_CT_NOTRACK) != 0))
    rule.verdict.kind = Verdict::Kind::notrack;
}

}  // namespace dnstrace
