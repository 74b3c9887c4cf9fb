#include "node/rtnetlink.h"

#include <linux/if.h>
#include <linux/if_link.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <cerrno>

namespace dnstrace {
namespace {

// A dump is cut short when the list changes under it, which is common while pods start.
template <typename Item, typename Header, typename Parse>
Result<std::vector<Item>> dump(const Netns& netns, uint16_t type, Parse parse) {
  constexpr int kAttempts = 5;
  auto netlink = Netlink::open(netns, NETLINK_ROUTE);
  if (!netlink) return netlink.error();
  for (int attempt = 1;; attempt++) {
    std::vector<Item> items;
    NetlinkRequest request(type, NLM_F_DUMP, Header{});
    const Status status = netlink->ask(request, [&](const NetlinkMessage& message) {
      if (std::optional<Item> item = parse(message.header<Header>(), message.attributes<Header>())) {
        items.push_back(std::move(*item));
      }
    });
    if (status) return items;
    if (status.error().code != EINTR || attempt == kAttempts) return status.error();
  }
}

// IPv6 notes when it set a device up. The kernel keeps no other birth date.
std::optional<Duration> age_of(const Attributes& link) {
  const ByteSpan info = link.nested(IFLA_AF_SPEC).nested(AF_INET6).bytes(IFLA_INET6_CACHEINFO);
  const uint32_t centiseconds = read_as<ifla_cacheinfo>(info).tstamp;
  if (centiseconds == 0) return std::nullopt;
  const auto now = static_cast<uint32_t>(monotonic_now() / 10ms);
  return std::max(static_cast<int32_t>(now - centiseconds), 0) * 10ms;
}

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
    default:
      return Route::Type::other;
  }
}

std::optional<Route> parse_route(const rtmsg& header, const Attributes& attributes) {
  if ((header.rtm_family != AF_INET && header.rtm_family != AF_INET6) ||
      (header.rtm_flags & RTM_F_CLONED) != 0) {
    return std::nullopt;
  }
  const auto words = read_as<std::array<uint64_t, 2>>(attributes.bytes(RTA_DST));
  Route route{.type = type_of(header.rtm_type),
              .prefix = {Address(words[0], words[1], header.rtm_family == AF_INET6), header.rtm_dst_len},
              .table = attributes.number<uint32_t>(RTA_TABLE).value_or(header.rtm_table),
              .metric = attributes.number<uint32_t>(RTA_PRIORITY).value_or(0),
              .protocol = header.rtm_protocol,
              .gateway = Address::from_bytes(attributes.bytes(RTA_GATEWAY))};
  if (const auto device = attributes.number<uint32_t>(RTA_OIF)) route.devices.push_back(*device);
  for (ByteSpan hops = attributes.bytes(RTA_MULTIPATH); hops.size() >= sizeof(rtnexthop);) {
    const auto hop = read_as<rtnexthop>(hops);
    route.devices.push_back(hop.rtnh_ifindex);
    hops = hops.subspan(std::clamp<size_t>(RTNH_ALIGN(hop.rtnh_len), sizeof(hop), hops.size()));
  }
  return route;
}

}  // namespace

Result<std::vector<Link>> read_links(const Netns& netns) {
  return dump<Link, ifinfomsg>(netns, RTM_GETLINK, [](const ifinfomsg& header, const Attributes& attributes) {
    const bool loopback = (header.ifi_flags & IFF_LOOPBACK) != 0;
    return Link{.ifindex = static_cast<uint32_t>(header.ifi_index),
                .name = attributes.text(IFLA_IFNAME),
                .kind = loopback ? "loopback" : attributes.nested(IFLA_LINKINFO).text(IFLA_INFO_KIND),
                .master = attributes.number<uint32_t>(IFLA_MASTER).value_or(0),
                .peer_nsid = attributes.number<int32_t>(IFLA_LINK_NETNSID),
                .up = (header.ifi_flags & IFF_UP) != 0,
                .queueless = attributes.text(IFLA_QDISC) == "noqueue",
                .age = age_of(attributes)};
  });
}

Result<std::vector<Address>> read_addresses(const Netns& netns) {
  return dump<Address, ifaddrmsg>(netns, RTM_GETADDR, [](const ifaddrmsg&, const Attributes& attributes) {
    const ByteSpan local = attributes.bytes(IFA_LOCAL);
    return Address::from_bytes(local.empty() ? attributes.bytes(IFA_ADDRESS) : local);
  });
}

Result<std::vector<Route>> read_routes(const Netns& netns) {
  return dump<Route, rtmsg>(netns, RTM_GETROUTE, parse_route);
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

std::vector<Route> best_routes(const std::vector<Route>& routes, const Address& address) {
  std::vector<Route> best;
  for (const Route& route : routes) {
    if (route.prefix.contains(address)) best.push_back(route);
  }
  const auto order = [](const Route& route) {
    return std::tuple(route.table != RT_TABLE_MAIN, route.table, -route.prefix.length, route.metric);
  };
  std::sort(best.begin(), best.end(),
            [&](const Route& left, const Route& right) { return order(left) < order(right); });
  best.erase(std::unique(best.begin(), best.end(),
                         [](const Route& left, const Route& right) { return left.table == right.table; }),
             best.end());
  return best;
}

}  // namespace dnstrace
