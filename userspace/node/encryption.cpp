#include "node/encryption.h"

// The C library's network headers must precede the kernel's.
#include <net/if.h>
#include <netinet/in.h>

#include <linux/genetlink.h>
#include <linux/wireguard.h>
#include <linux/xfrm.h>

#include "base/lists.h"
#include "kernel/netlink_dump.h"
#include "node/proc_net.h"

namespace dnstrace {
namespace {

template <typename T>
Address address_from(const T& bytes, uint16_t family) {
  return Address::from_bytes(
      {reinterpret_cast<const uint8_t*>(&bytes), family == AF_INET6 ? sizeof(in6_addr) : sizeof(in_addr)});
}

std::optional<Endpoint> socket_address_in(ByteSpan bytes) {
  if (bytes.empty()) return std::nullopt;
  const auto ipv4 = read_as<sockaddr_in>(bytes);
  if (ipv4.sin_family == AF_INET) return Endpoint{address_from(ipv4.sin_addr, AF_INET), ntohs(ipv4.sin_port)};
  return Endpoint{address_from(read_as<sockaddr_in6>(bytes).sin6_addr, AF_INET6), ntohs(ipv4.sin_port)};
}

template <typename Item>
Result<std::vector<Item>> dump_xfrm(const Netns& netns, uint16_t type,
                                    std::optional<Item> (*parse)(const NetlinkMessage&)) {
  const auto sockets = read_netlink_sockets(netns);
  if (!sockets) return sockets.error();
  // Opening the socket would load the module.
  if (!any_of(*sockets, [](const NetlinkSocket& each) { return each.protocol == NETLINK_XFRM; }))
    return Error{"xfrm_user is not loaded"};
  return dump_all(netns, NETLINK_XFRM, {type, NLM_F_DUMP, nlattr{sizeof(nlattr), XFRMA_UNSPEC}}, parse);
}

Status dump_wireguard(const Netns& netns, uint32_t ifindex,
                      const std::function<void(const NetlinkMessage&)>& visit) {
  auto netlink = Netlink::open(netns, NETLINK_GENERIC);
  if (!netlink) return netlink.error();
  uint16_t family = 0;
  NetlinkRequest look_up(GENL_ID_CTRL, 0, genlmsghdr{CTRL_CMD_GETFAMILY, 1});
  Status status = netlink->ask(
      look_up.put(CTRL_ATTR_FAMILY_NAME, std::string(WG_GENL_NAME)), [&](const NetlinkMessage& message) {
        family = read_as<uint16_t>(message.attributes<genlmsghdr>().bytes(CTRL_ATTR_FAMILY_ID));
      });
  if (!status) return status;
  NetlinkRequest request(family, NLM_F_DUMP, genlmsghdr{WG_CMD_GET_DEVICE, WG_GENL_VERSION});
  return netlink->ask(request.put(WGDEVICE_A_IFINDEX, ifindex), visit);
}

}  // namespace

void parse_wireguard_peers(const NetlinkMessage& message, Duration now, std::vector<WireGuardPeer>& peers) {
  message.attributes<genlmsghdr>().nested(WGDEVICE_A_PEERS).for_each([&](uint16_t, ByteSpan bytes) {
    const Attributes peer(bytes);
    // A peer with many addresses goes on in the next message, which does not repeat the rest.
    if (const ByteSpan handshake = peer.bytes(WGPEER_A_LAST_HANDSHAKE_TIME);
        !handshake.empty() || peers.empty()) {
      const auto seconds = read_as<uint64_t>(handshake);
      peers.push_back({socket_address_in(peer.bytes(WGPEER_A_ENDPOINT))});
      if (seconds != 0) peers.back().since_handshake = now - std::min<uint64_t>(seconds, now / 1s) * 1s;
    }
    peer.nested(WGPEER_A_ALLOWEDIPS).for_each([&](uint16_t, ByteSpan entry) {
      const Attributes allowed(entry);
      peers.back().allowed.push_back({address_from(read_as<in6_addr>(allowed.bytes(WGALLOWEDIP_A_IPADDR)),
                                                   read_as<uint16_t>(allowed.bytes(WGALLOWEDIP_A_FAMILY))),
                                      read_as<uint8_t>(allowed.bytes(WGALLOWEDIP_A_CIDR_MASK))});
    });
  });
}

Result<std::vector<WireGuardPeer>> read_wireguard_peers(const Netns& netns, uint32_t ifindex) {
  std::vector<WireGuardPeer> peers;
  const Status status = dump_wireguard(netns, ifindex, [&](const NetlinkMessage& message) {
    parse_wireguard_peers(message, std::chrono::system_clock::now().time_since_epoch(), peers);
  });
  if (!status) return status.error();
  return peers;
}

Result<uint16_t> read_wireguard_port(const Netns& netns, uint32_t ifindex) {
  uint16_t port = 0;
  const Status status = dump_wireguard(netns, ifindex, [&](const NetlinkMessage& message) {
    port = message.attributes<genlmsghdr>().number<uint16_t>(WGDEVICE_A_LISTEN_PORT).value_or(port);
  });
  if (!status) return status.error();
  return port;
}

std::optional<IpsecPolicy> parse_ipsec_policy(const NetlinkMessage& message) {
  const auto info = message.header<xfrm_userpolicy_info>();
  // The higher numbers are for single sockets.
  if (info.dir >= XFRM_POLICY_MAX) return std::nullopt;
  const Attributes attributes = message.attributes<xfrm_userpolicy_info>();
  const xfrm_selector& selector = info.sel;
  const auto mark = read_as<xfrm_mark>(attributes.bytes(XFRMA_MARK));
  IpsecPolicy policy{.direction = IpsecPolicy::Direction{info.dir},
                     .priority = info.priority,
                     .src = {address_from(selector.saddr, selector.family), selector.prefixlen_s},
                     .dst = {address_from(selector.daddr, selector.family), selector.prefixlen_d},
                     .protocol = selector.proto,
                     .src_port = ntohs(selector.sport & selector.sport_mask),
                     .dst_port = ntohs(selector.dport & selector.dport_mask),
                     .mark = mark.v,
                     .mark_mask = mark.m,
                     .for_interface = read_as<uint32_t>(attributes.bytes(XFRMA_IF_ID)) != 0,
                     .blocks = info.action == XFRM_POLICY_BLOCK};
  for (ByteSpan rest = attributes.bytes(XFRMA_TMPL); rest.size() >= sizeof(xfrm_user_tmpl);
       rest = rest.subspan(sizeof(xfrm_user_tmpl))) {
    const auto demand = read_as<xfrm_user_tmpl>(rest);
    if (demand.optional == 0)
      policy.demands = {
          address_from(info.dir == XFRM_POLICY_OUT ? demand.id.daddr : demand.saddr, demand.family),
          demand.id.proto, demand.reqid};
  }
  return policy;
}

std::optional<IpsecState> parse_ipsec_state(const NetlinkMessage& message) {
  const auto info = message.header<xfrm_usersa_info>();
  const Attributes attributes = message.attributes<xfrm_usersa_info>();
  // One that waits for a key exchange has no algorithm yet.
  if (!any_of(std::array{XFRMA_ALG_AEAD, XFRMA_ALG_CRYPT, XFRMA_ALG_AUTH, XFRMA_ALG_COMP},
              [&](uint16_t type) { return !attributes.bytes(type).empty(); }))
    return std::nullopt;
  return IpsecState{address_from(info.id.daddr, info.family), info.id.proto, info.reqid,
                    ntohs(read_as<xfrm_encap_tmpl>(attributes.bytes(XFRMA_ENCAP)).encap_dport)};
}

Result<std::vector<IpsecPolicy>> read_ipsec_policies(const Netns& netns) {
  return dump_xfrm(netns, XFRM_MSG_GETPOLICY, parse_ipsec_policy);
}

Result<std::vector<IpsecState>> read_ipsec_states(const Netns& netns) {
  return dump_xfrm(netns, XFRM_MSG_GETSA, parse_ipsec_state);
}

}  // namespace dnstrace
