// Reads WireGuard's peers and IPsec's policies and states. The kernel sends keys with them, which are passed
// over.
#pragma once

#include "kernel/netlink.h"
#include "model/encryption.h"

namespace dnstrace {

// Both only for a WireGuard device, since asking would otherwise load that module.
Result<std::vector<WireGuardPeer>> read_wireguard_peers(const Netns& netns, uint32_t ifindex);
Result<uint16_t> read_wireguard_port(const Netns& netns, uint32_t ifindex);
// Both fail while the kernel's xfrm_user is not loaded.
Result<std::vector<IpsecPolicy>> read_ipsec_policies(const Netns& netns);
Result<std::vector<IpsecState>> read_ipsec_states(const Netns& netns);

// `now` is by the wall clock.
void parse_wireguard_peers(const NetlinkMessage& message, Duration now, std::vector<WireGuardPeer>& peers);
std::optional<IpsecPolicy> parse_ipsec_policy(const NetlinkMessage& message);
std::optional<IpsecState> parse_ipsec_state(const NetlinkMessage& message);

}  // namespace dnstrace
