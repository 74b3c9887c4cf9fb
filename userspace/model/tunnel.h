// The tunnels through which dnstrace follows packets. A new port, or a new tunnel with one of these headers,
// is added here.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace dnstrace {

// Recordings hold these numbers, so a new one goes last. BPF programs have room for 15.
enum class Tunnel : uint8_t { none, ipip, vxlan, geneve, wireguard, ipsec };

struct TunnelType {
  // What lies between the outer IP header and the inner one.
  enum class Header : uint8_t {
    none,
    vxlan,      // UDP, eight bytes and Ethernet
    geneve,     // the same, with options whose length is in the first byte
    encrypted,  // the packet is known by its sk_buff
  };

  Tunnel tunnel;
  std::string_view name;  // as JSON gives it, and the kind of its devices
  Header header;
  uint8_t protocol;               // in the outer IP header
  std::array<uint16_t, 4> ports;  // UDP, besides those of the node's devices; the unused ones are zero
};

constexpr auto kTunnelTypes = std::to_array<TunnelType>({
    {Tunnel::ipip, "ipip", TunnelType::Header::none, 4, {}},
    // Linux chose 8472 before there was a standard port, and flannel still uses it.
    {Tunnel::vxlan, "vxlan", TunnelType::Header::vxlan, 17, {4789, 8472}},
    {Tunnel::geneve, "geneve", TunnelType::Header::geneve, 17, {6081}},
    {Tunnel::wireguard, "wireguard", TunnelType::Header::encrypted, 17, {}},
    // To pass NAT, ESP is wrapped in UDP.
    {Tunnel::ipsec, "ipsec", TunnelType::Header::encrypted, 50, {4500}},
});

constexpr bool is_encrypted(Tunnel tunnel) {
  return tunnel == Tunnel::wireguard || tunnel == Tunnel::ipsec;
}

// The kinds of device that wrap packets, including those whose packets cannot be followed.
constexpr auto kTunnelDevices =
    std::to_array<std::string_view>({"vxlan", "geneve", "ipip", "ip6tnl", "sit", "wireguard"});

// For `none` and for an unknown number, its name is empty.
constexpr TunnelType type_of(Tunnel tunnel) {
  for (const TunnelType& type : kTunnelTypes) {
    if (type.tunnel == tunnel) return type;
  }
  return {};
}

}  // namespace dnstrace
