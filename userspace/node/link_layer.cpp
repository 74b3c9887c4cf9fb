#include "node/link_layer.h"

// The C library's network headers must precede the kernel's.
#include <net/if.h>
#include <netinet/in.h>

#include <linux/if_bridge.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include "kernel/netlink_dump.h"

namespace dnstrace {

std::optional<Neighbour> parse_neighbour(const NetlinkMessage& message) {
  const Attributes attributes = message.attributes<ndmsg>();
  const ByteSpan address = attributes.bytes(NDA_DST);
  if (address.size() != sizeof(in_addr) && address.size() != sizeof(in6_addr)) return std::nullopt;
  return Neighbour{static_cast<uint32_t>(message.header<ndmsg>().ndm_ifindex), Address::from_bytes(address),
                   attributes.number<Mac>(NDA_LLADDR),
                   (message.header<ndmsg>().ndm_state & NUD_PERMANENT) != 0};
}

std::optional<PortVlans> parse_port_vlans(const NetlinkMessage& message) {
  PortVlans port{static_cast<uint32_t>(message.header<ifinfomsg>().ifi_index)};
  message.attributes<ifinfomsg>().nested(IFLA_AF_SPEC).for_each([&](uint16_t type, ByteSpan value) {
    if (type != IFLA_BRIDGE_VLAN_INFO) return;
    const auto vlan = read_as<bridge_vlan_info>(value);
    if ((vlan.flags & BRIDGE_VLAN_INFO_PVID) != 0) port.untagged = vlan.vid;
    if ((vlan.flags & BRIDGE_VLAN_INFO_RANGE_END) == 0 || port.ranges.empty())
      port.ranges.emplace_back(vlan.vid, vlan.vid);
    port.ranges.back().second = vlan.vid;
  });
  return port;
}

Result<std::vector<Neighbour>> read_neighbours(const Netns& netns) {
  return dump_all(netns, NETLINK_ROUTE, {RTM_GETNEIGH, NLM_F_DUMP, ndmsg{}}, parse_neighbour);
}

Result<std::vector<Neighbour>> read_tunnel_peers(const Netns& netns) {
  return dump_all(netns, NETLINK_ROUTE, {RTM_GETNEIGH, NLM_F_DUMP, ndmsg{.ndm_family = AF_BRIDGE}},
                  parse_neighbour);
}

Result<std::vector<PortVlans>> read_port_vlans(const Netns& netns) {
  NetlinkRequest request(RTM_GETLINK, NLM_F_DUMP, ifinfomsg{.ifi_family = AF_BRIDGE});
  return dump_all(netns, NETLINK_ROUTE, request.put(IFLA_EXT_MASK, RTEXT_FILTER_BRVLAN_COMPRESSED),
                  parse_port_vlans);
}

}  // namespace dnstrace
