// Where WireGuard or IPsec took a packet, by their peers and policies.
#pragma once

#include "diagnose/case.h"

namespace dnstrace {

// The far end of a tunnel whose packets cannot be read.
struct EncryptedWay {
  bool is_wireguard = false;
  Endpoint peer;  // the port is zero unless the tunnel is over UDP
  Protocol protocol = Protocol::udp;
  std::optional<Duration> since_handshake;  // WireGuard's

  std::string_view name() const { return is_wireguard ? "WireGuard" : "IPsec"; }
  // "UDP 51820", "ESP"
  std::string carrier() const;
};

// The destination that WireGuard or IPsec goes by, which for a packet in another tunnel is that one's far
// end.
inline const Address& addressee_of(const Hop& hop) {
  return hop.tunnel != Tunnel::none ? hop.via : hop.tuple.dst.address;
}
// Null if no peer allows the address.
const WireGuardPeer* peer_for(const std::vector<WireGuardPeer>& peers, const Address& address);
// The one that the kernel would choose for the packet at that hop.
std::optional<IpsecPolicy> policy_for(const Case& facts, const Hop& hop, IpsecPolicy::Direction direction);
// The address that an outgoing policy sends that hop's packet to.
Address peer_of(const IpsecPolicy::Template& demand, const Hop& hop);
std::optional<IpsecState> state_for(const Case& facts, const Hop& hop, const IpsecPolicy::Template& demand);
Evidence policy_evidence(const std::optional<IpsecPolicy>& policy, std::string_view counter,
                         std::optional<int64_t> count);

// Where IPsec may have refused the packet or the call that was to send it, with the kernel's reason if it
// gave one.
std::optional<Hop> possible_ipsec_drop(const Case& facts);
// For a packet that was last seen going into such a tunnel.
std::optional<EncryptedWay> encrypted_way(const Case& facts, const Hop& exit);

// An encrypted packet that was dropped as it came in, where no hook could name a rule.
struct IncomingDrop {
  const Hop& hop;
  std::string packet;  // "the encrypted query", "what that peer sent back"
  std::string
      context;  // "the query went into IPsec to 192.0.2.12"; empty if the hop is on the exchange's own path
};
std::optional<IncomingDrop> incoming_encrypted_drop(const Case& facts);

}  // namespace dnstrace
