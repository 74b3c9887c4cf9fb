// What diagnosis may ask about the node.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/event.h"

namespace dnstrace {

struct NamespaceName {
  std::string label;    // "node", "netns web", "netns 4026532801"
  std::string path;     // for nsenter; empty if unknown
  bool is_own = false;  // the tracer runs in it, so commands need no nsenter
};

struct Link {
  uint32_t ifindex = 0;
  std::string name;
  std::string kind;  // "veth", "vxlan", "loopback"; empty for hardware
  uint32_t master = 0;
  std::optional<int32_t> peer_nsid;
  bool up = false;
  bool queueless = false;
  std::optional<Duration> age;
};

struct Route {
  enum class Type : uint8_t { unicast, blackhole, unreachable, prohibit, other };

  Type type = Type::unicast;
  Prefix prefix;
  uint32_t table = 0;
  uint32_t metric = 0;
  uint8_t protocol = 0;
  std::vector<uint32_t> devices;
  Address gateway;
};

struct Listener {
  Endpoint endpoint;
  std::string process;
};

struct NftRule {
  std::string chain;
  std::string comment;
};

// A rule of iptables-legacy that drops or rejects, or a built-in chain's DROP policy.
struct LegacyDrop {
  std::string chain;
  std::optional<uint32_t> number;  // none for a policy
  std::string comment;
  uint64_t packets = 0;
  // What the rule matches, as far as that is understood. Absent means any.
  std::optional<Prefix> src;
  std::optional<Prefix> dst;
  std::optional<uint8_t> protocol;
  std::pair<uint16_t, uint16_t> src_ports{0, 65535};
  std::pair<uint16_t, uint16_t> dst_ports{0, 65535};
};

// `since` is when the thing being explained happened: an answer is never older than that.
class NodeState {
 public:
  virtual ~NodeState() = default;

  virtual bool in_view(NetnsId netns, Time since) = 0;
  // Whether a packet sent on this device passes out of sight.
  virtual bool leads_outside(NetnsId netns, uint32_t ifindex, Time since) = 0;
  virtual NamespaceName name_of(NetnsId netns) = 0;

  virtual bool is_own_address(NetnsId netns, const Address& address, Time since) = 0;
  virtual bool is_pod_address(NetnsId node, const Address& address, Time since) = 0;
  // Whether the resolv.conf of the process, of its namespace or of the node names the address.
  virtual bool is_configured_resolver(NetnsId netns, uint32_t pid, const Address& address) = 0;

  // In each routing table that has one, the route that matches best; the main table's comes first.
  virtual std::optional<std::vector<Route>> routes_to(NetnsId netns, const Address& address, Time since) = 0;
  virtual std::optional<std::vector<Listener>> listeners(NetnsId netns, Protocol protocol, Time since) = 0;

  virtual bool has_nft_chain(NetnsId netns, const FilterVerdict& verdict) = 0;
  // The rule with the verdict's handle, if it is there and can drop.
  virtual std::optional<NftRule> nft_rule(NetnsId netns, const FilterVerdict& verdict) = 0;
  // Everything in the verdict's table that can drop a packet which enters at its hook.
  virtual std::optional<std::vector<LegacyDrop>> legacy_drops(NetnsId netns, const FilterVerdict& verdict,
                                                              Time since) = 0;
};

}  // namespace dnstrace
