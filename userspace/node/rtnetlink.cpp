#include "node/rtnetlink.h"

// The kernel's header leaves out what the C library's has defined, and not the other way round.
#include <net/if.h>

#include <linux/fib_rules.h>
#include <linux/if.h>
#include <linux/if_link.h>
#include <linux/neighbour.h>
#include <linux/net_namespace.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

#include <algorithm>

#include "kernel/bpf_programs.h"
#include "kernel/netlink_dump.h"

namespace dnstrace {
namespace {

template <typename Item, typename Header>
Result<std::vector<Item>> dump(const Netns& netns, uint16_t type,
                               std::optional<Item> (*parse)(const NetlinkMessage&), const Header& header) {
  return dump_all(netns, NETLINK_ROUTE, NetlinkRequest(type, NLM_F_DUMP, header), parse);
}

bool is_ip(uint8_t family) {
  return family == AF_INET || family == AF_INET6;
}

Prefix prefix_of(ByteSpan bytes, uint8_t family, uint8_t length) {
  const auto words = read_as<std::array<uint64_t, 2>>(bytes);
  return {Address(words[0], words[1], family == AF_INET6), length};
}

// IPv6 notes when it set a device up. The kernel keeps no other birth date.
std::optional<Duration> age_of(const Attributes& link) {
  const ByteSpan info = link.nested(IFLA_AF_SPEC).nested(AF_INET6).bytes(IFLA_INET6_CACHEINFO);
  const uint32_t centiseconds = read_as<ifla_cacheinfo>(info).tstamp;
  if (centiseconds == 0) return std::nullopt;
  const auto now = static_cast<uint32_t>(monotonic_now().time_since_epoch() / 10ms);
  return std::max(static_cast<int32_t>(now - centiseconds), 0) * 10ms;
}

// The actions of `ip rule` share these numbers.
Route::Type type_of(uint8_t type) {
  switch (type) {
    case RTN_UNICAST:
      return Route::Type::unicast;
    case RTN_BLACKHOLE:
      return Route::Type::blackhole;
    case RTN_UNREACHABLE:
      return Route::Type::unreachable;
    case RTN_PROHIBIT:
      return Route::Type::prohibit;
    case RTN_THROW:
      return Route::Type::next_table;
    default:
      return Route::Type::other;
  }
}

Address gateway_in(const Attributes& attributes) {
  // RTA_VIA gives an IPv4 route an IPv6 gateway, after the family's number.
  const ByteSpan via = attributes.bytes(RTA_VIA);
  return Address::from_bytes(via.size() > 2 ? via.subspan(2) : attributes.bytes(RTA_GATEWAY));
}

void add_details_of_kind(const Attributes& info, Link& link) {
  const Attributes data = info.nested(IFLA_INFO_DATA);
  if (link.kind == "bridge") link.filters_vlans = data.number<uint8_t>(IFLA_BR_VLAN_FILTERING) == 1;
  if (link.kind == "vxlan") {
    link.udp_port = be16toh(data.number<uint16_t>(IFLA_VXLAN_PORT).value_or(0));
    link.peers_elsewhere = data.number<uint8_t>(IFLA_VXLAN_COLLECT_METADATA) == 1;
  }
  if (link.kind == "geneve") link.udp_port = be16toh(data.number<uint16_t>(IFLA_GENEVE_PORT).value_or(0));
  if (info.text(IFLA_INFO_SLAVE_KIND) != "bridge") return;
  const Attributes port = info.nested(IFLA_INFO_SLAVE_DATA);
  link.hairpin = port.number<uint8_t>(IFLA_BRPORT_MODE) == 1;
  link.isolated = port.number<uint8_t>(IFLA_BRPORT_ISOLATED) == 1;
  link.port_state = port.number<uint8_t>(IFLA_BRPORT_STATE).value_or(Link::kForwarding);
}

}  // namespace

std::optional<NeighbourTable> parse_neighbour_table(const NetlinkMessage& message) {
  const Attributes table = message.attributes<ndtmsg>();
  // The other messages hold each device's parameters.
  if (table.bytes(NDTA_CONFIG).empty()) return std::nullopt;
  const auto threshold = [&](uint16_t type) { return table.number<uint32_t>(type).value_or(0); };
  return NeighbourTable{message.header<ndtmsg>().ndtm_family == AF_INET6,
                        read_as<ndt_config>(table.bytes(NDTA_CONFIG)).ndtc_entries,
                        {threshold(NDTA_THRESH1), threshold(NDTA_THRESH2), threshold(NDTA_THRESH3)},
                        read_as<ndt_stats>(table.bytes(NDTA_STATS)).ndts_table_fulls};
}

std::optional<Program> parse_tc_filter(const NetlinkMessage& message) {
  const Attributes filter = message.attributes<tcmsg>();
  const auto header = message.header<tcmsg>();
  // Each priority is listed once with no handle, ahead of its filters.
  if (header.tcm_handle == 0) return std::nullopt;
  const std::string kind = filter.text(TCA_KIND);
  const uint32_t id = kind == "bpf" ? filter.nested(TCA_OPTIONS).number<uint32_t>(TCA_BPF_ID).value_or(0) : 0;
  if (id != 0) return Program{bpf_program_name(id), id};
  return Program{kind + " filter of priority " + std::to_string(header.tcm_info >> 16)};
}

std::optional<Link> parse_link(const NetlinkMessage& message) {
  const auto header = message.header<ifinfomsg>();
  // A bridge announces its ports a second time.
  if (header.ifi_family != AF_UNSPEC) return std::nullopt;
  const Attributes attributes = message.attributes<ifinfomsg>();
  const Attributes info = attributes.nested(IFLA_LINKINFO);
  Link link{.ifindex = static_cast<uint32_t>(header.ifi_index),
            .name = attributes.text(IFLA_IFNAME),
            .kind = (header.ifi_flags & IFF_LOOPBACK) != 0 ? "loopback" : info.text(IFLA_INFO_KIND),
            .master = attributes.number<uint32_t>(IFLA_MASTER).value_or(0),
            .peer_nsid = attributes.number<int32_t>(IFLA_LINK_NETNSID),
            .peer_ifindex = attributes.number<uint32_t>(IFLA_LINK).value_or(0),
            .up = (header.ifi_flags & IFF_UP) != 0,
            .carrier = (header.ifi_flags & IFF_LOWER_UP) != 0,
            .mtu = attributes.number<uint32_t>(IFLA_MTU).value_or(0),
            .mac = read_as<Mac>(attributes.bytes(IFLA_ADDRESS)),
            .qdisc = attributes.text(IFLA_QDISC),
            .age = age_of(attributes)};
  add_details_of_kind(info, link);
  const Attributes xdp = attributes.nested(IFLA_XDP);
  for (const uint16_t mode : {IFLA_XDP_HW_PROG_ID, IFLA_XDP_DRV_PROG_ID, IFLA_XDP_SKB_PROG_ID}) {
    const auto id = xdp.number<uint32_t>(mode);
    if (!id) continue;
    link.xdp = Program{bpf_program_name(*id), *id};
    link.xdp_is_generic = mode == IFLA_XDP_SKB_PROG_ID;
  }
  return link;
}

std::optional<LinkAddress> parse_address(const NetlinkMessage& message) {
  const auto header = message.header<ifaddrmsg>();
  if (!is_ip(header.ifa_family)) return std::nullopt;
  const Attributes attributes = message.attributes<ifaddrmsg>();
  const ByteSpan local = attributes.bytes(IFA_LOCAL);
  return LinkAddress{header.ifa_index, prefix_of(local.empty() ? attributes.bytes(IFA_ADDRESS) : local,
                                                 header.ifa_family, header.ifa_prefixlen)};
}

std::optional<Route> parse_route(const NetlinkMessage& message) {
  const auto header = message.header<rtmsg>();
  if (!is_ip(header.rtm_family) || (header.rtm_flags & RTM_F_CLONED) != 0) return std::nullopt;
  const Attributes attributes = message.attributes<rtmsg>();
  Route route{.type = type_of(header.rtm_type),
              .prefix = prefix_of(attributes.bytes(RTA_DST), header.rtm_family, header.rtm_dst_len),
              .table = attributes.number<uint32_t>(RTA_TABLE).value_or(header.rtm_table),
              .metric = attributes.number<uint32_t>(RTA_PRIORITY).value_or(0),
              .protocol = header.rtm_protocol};
  if (const auto device = attributes.number<uint32_t>(RTA_OIF))
    route.next_hops.push_back({*device, gateway_in(attributes)});
  for (ByteSpan hops = attributes.bytes(RTA_MULTIPATH); hops.size() >= sizeof(rtnexthop);) {
    const auto hop = read_as<rtnexthop>(hops);
    const size_t size = std::clamp<size_t>(RTNH_ALIGN(hop.rtnh_len), sizeof(hop), hops.size());
    route.next_hops.push_back({static_cast<uint32_t>(hop.rtnh_ifindex),
                               gateway_in(Attributes(hops.first(size).subspan(sizeof(hop))))});
    hops = hops.subspan(size);
  }
  return route;
}

std::optional<PolicyRule> parse_policy_rule(const NetlinkMessage& message) {
  const auto header = message.header<fib_rule_hdr>();
  if (!is_ip(header.family)) return std::nullopt;
  const Attributes attributes = message.attributes<fib_rule_hdr>();
  const auto number = [&](uint16_t type) { return attributes.number<uint32_t>(type).value_or(0); };
  PolicyRule rule{.priority = number(FRA_PRIORITY),
                  .ipv6 = header.family == AF_INET6,
                  .inverted = (header.flags & FIB_RULE_INVERT) != 0,
                  .in_device = attributes.text(FRA_IIFNAME),
                  .mark = number(FRA_FWMARK),
                  .mark_mask = number(FRA_FWMASK),
                  .protocol = attributes.number<uint8_t>(FRA_IP_PROTO).value_or(0),
                  .has_other_selectors = header.tos != 0,
                  .action = type_of(header.action),
                  .table = number(FRA_TABLE),
                  .suppress_up_to = attributes.number<int32_t>(FRA_SUPPRESS_PREFIXLEN).value_or(-1)};
  if (header.src_len != 0) rule.src = prefix_of(attributes.bytes(FRA_SRC), header.family, header.src_len);
  if (header.dst_len != 0) rule.dst = prefix_of(attributes.bytes(FRA_DST), header.family, header.dst_len);
  if (const auto ports = attributes.number<fib_rule_port_range>(FRA_SPORT_RANGE))
    rule.src_ports = {ports->start, ports->end};
  if (const auto ports = attributes.number<fib_rule_port_range>(FRA_DPORT_RANGE))
    rule.dst_ports = {ports->start, ports->end};
  for (const uint16_t type : {FRA_OIFNAME, FRA_UID_RANGE, FRA_L3MDEV, FRA_TUN_ID})
    rule.has_other_selectors |= !attributes.bytes(type).empty();
  return rule;
}

Result<std::vector<Link>> read_links(const Netns& netns) {
  auto links = dump(netns, RTM_GETLINK, parse_link, ifinfomsg{});
  if (!links) return links;
  const auto addresses = dump(netns, RTM_GETADDR, parse_address, ifaddrmsg{});
  if (!addresses) return addresses.error();
  for (Link& link : *links) {
    for (const LinkAddress& address : *addresses) {
      if (address.ifindex == link.ifindex) link.addresses.push_back(address.prefix);
    }
  }
  return links;
}

Result<std::vector<Address>> read_addresses(const Netns& netns) {
  const auto found = dump(netns, RTM_GETADDR, parse_address, ifaddrmsg{});
  if (!found) return found.error();
  std::vector<Address> addresses;
  for (const LinkAddress& address : *found) addresses.push_back(address.prefix.address);
  return addresses;
}

Result<std::vector<Route>> read_routes(const Netns& netns) {
  return dump(netns, RTM_GETROUTE, parse_route, rtmsg{});
}

Result<std::vector<PolicyRule>> read_policy_rules(const Netns& netns) {
  return dump(netns, RTM_GETRULE, parse_policy_rule, fib_rule_hdr{});
}

Result<std::vector<NeighbourTable>> read_neighbour_tables(const Netns& netns) {
  return dump(netns, RTM_GETNEIGHTBL, parse_neighbour_table, ndtmsg{});
}

Result<std::vector<Program>> read_tc_programs(const Netns& netns, uint32_t ifindex, bool ingress) {
  const uint32_t side = ingress ? TC_H_MIN_INGRESS : TC_H_MIN_EGRESS;
  const auto filters =
      dump(netns, RTM_GETTFILTER, parse_tc_filter,
           tcmsg{.tcm_ifindex = static_cast<int>(ifindex), .tcm_parent = TC_H_MAKE(TC_H_CLSACT, side)});
  if (!filters) return filters.error();
  std::vector<Program> programs;
  for (const uint32_t id : tcx_programs(netns, ifindex, ingress))
    programs.push_back({bpf_program_name(id), id});
  for (const Program& filter : *filters) {
    // A u32 filter is listed once for each of its parts.
    if (programs.empty() || filter.id != 0 || programs.back().name != filter.name) programs.push_back(filter);
  }
  std::erase_if(programs, [](const Program& program) { return program.name.starts_with("dnstrace_"); });
  return programs;
}

std::optional<int32_t> read_nsid(Netlink& netlink, const Netns& other) {
  NetlinkRequest request(RTM_GETNSID, 0, rtgenmsg{});
  request.put(NETNSA_FD, other.fd());
  std::optional<int32_t> nsid;
  const Status status = netlink.ask(request, [&](const NetlinkMessage& message) {
    nsid = message.attributes<rtgenmsg>().number<int32_t>(NETNSA_NSID);
  });
  return status && nsid >= 0 ? nsid : std::nullopt;
}

}  // namespace dnstrace
