// Where WireGuard and IPsec send packets. No key is ever kept.
#pragma once

#include <optional>
#include <vector>

#include "base/time.h"
#include "model/address.h"

namespace dnstrace {

struct WireGuardPeer {
  std::optional<Endpoint> endpoint;
  std::vector<Prefix> allowed;
  std::optional<Duration> since_handshake;  // none if there has never been one
};

// An entry of `ip xfrm policy`.
struct IpsecPolicy {
  enum class Direction : uint8_t { in, out, forward };

  // A transformation that the policy demands.
  struct Template {
    Address peer;  // unspecified in transport mode, where it is the packet's own destination
    uint8_t protocol = 0;
    uint32_t reqid = 0;
  };

  Direction direction = Direction::in;
  uint32_t priority = 0;
  Prefix src;
  Prefix dst;
  uint8_t protocol = 0;  // these three are zero for any
  uint16_t src_port = 0;
  uint16_t dst_port = 0;
  uint32_t mark = 0;
  uint32_t mark_mask = 0;
  bool for_interface = false;  // it applies only to what an xfrm device carries
  bool blocks = false;
  std::optional<Template> demands;
};

// An entry of `ip xfrm state` that is ready for use.
struct IpsecState {
  Address destination;
  uint8_t protocol = 0;
  uint32_t reqid = 0;
  uint16_t udp_port = 0;  // if it is wrapped in UDP, to pass NAT
};

// As `ip xfrm policy` prints it.
std::string describe(const IpsecPolicy& policy);

}  // namespace dnstrace
