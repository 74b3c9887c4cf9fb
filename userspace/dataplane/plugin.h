// What dnstrace knows about one network plugin or Service proxy. Each file in dataplane/plugins describes
// one, and overrides only what it has something to say about. See docs/extending.md.
#pragma once

#include <map>

#include "base/lists.h"
#include "dataplane/service.h"
#include "model/exchange.h"
#include "model/node_state.h"

namespace dnstrace {

// A rule that decided a packet.
struct RuleHit {
  NetnsId netns;
  const Table& table;
  const Rule& rule;
  const std::vector<std::string>& chains;  // those that the packet went through, from the base chain down
  std::string_view verdict;                // "drop", "reject", "policy", "dnat" or "snat"
  bool tracked = true;                     // conntrack took the packet for valid
};

// What a rule is there for. Opening the firewall is the wrong fix for most rules that a plugin writes, since
// they only catch what some other fault has sent their way.
struct RuleMeaning {
  enum class Purpose : uint8_t {
    firewall,
    network_policy,
    pod_not_programmed,
    reverse_path,
    no_such_service,
    no_endpoints,
    no_local_endpoints,
    service_masquerade,
    invalid_packet,
    mesh_redirect,
  };
  enum class Direction : uint8_t { unknown, egress, ingress };

  Purpose purpose = Purpose::firewall;
  std::string_view fix;    // in place of the cause's own
  std::string confirm;     // in place of a listing of the rule's chain
  std::string_view owner;  // the plugin's name, for pod_not_programmed and mesh_redirect
  // For the rules about one pod: the way that the packet was going, or else the pod's "NS/NAME".
  Direction direction = Direction::unknown;
  std::string pod;
  bool denies = false;  // a policy says so, as against none allowing it
};

// A fault that a plugin may be able to explain.
struct Trouble {
  enum class Kind : uint8_t {
    xdp_drop,
    tc_drop,
    no_neighbour_answer,    // `device` got the request
    no_route_to_local_pod,  // `device` leads to the pod
    no_route_to_pod_block,
  };

  Kind kind;
  const std::vector<Link>& links;  // of the namespace where it happened
  const Link* device = nullptr;
  const Hop* hop = nullptr;       // the drop, or the wait for a neighbour
  std::vector<Program> programs;  // for tc_drop: those attached where it happened
  NodeState* node = nullptr;      // given with `hop`
  Protocol protocol = Protocol::udp;
};

struct Advice {
  std::string meaning;  // a clause to add to the explanation; may be empty
  std::string fix;
  std::optional<Evidence> evidence;
};

// How a fix refers to the program that writes the node's Services.
struct ProxyTerms {
  std::string_view name;
  std::string_view conntrack_limit_option;  // empty if it leaves that limit alone
  std::string_view ipvs_udp_timeout_option;
};

struct PodAddress {
  Address address;
  Pod pod;
};

class Plugin {
 public:
  enum class Role : uint8_t { network, service_proxy, in_pods };

  // Plugins are asked in the order of their ranks, and the first answer counts.
  Plugin(Role own_role, int own_rank) : role(own_role), rank(own_rank) {}
  virtual ~Plugin() = default;

  // Its name as the banner gives it, if the node runs it; else empty. `links` are those of the node's
  // namespace.
  virtual std::string recognise(NodeState& node, const std::vector<Link>& links, Time now) const = 0;

  // Nothing for a rule that is not its own. These are asked whether or not the plugin was recognised.
  virtual std::optional<RuleMeaning> meaning_of(const RuleHit& /*hit*/) const { return std::nullopt; }
  // The NetworkPolicies that were consulted on the way to one of its network_policy rules.
  virtual std::vector<std::string> policies_behind(const RuleHit& /*hit*/, NodeState& /*node*/,
                                                   Time /*since*/) const {
    return {};
  }

  // What its devices and programs say about a fault.
  virtual std::optional<Advice> advise(const Trouble& /*trouble*/) const { return std::nullopt; }
  // Whether it gives this node a route to each other node's pods, so that the default route is wrong for
  // them.
  virtual bool routes_pod_blocks(const std::vector<Link>& /*links*/,
                                 const std::vector<Route>& /*routes*/) const {
    return false;
  }
  // A sentence for `dnstrace explain` on how a cause looks under it.
  virtual std::string_view note_on(std::string_view /*cause*/) const { return {}; }

  // Nothing unless it may be the node's Service proxy. `links` are those of the node's namespace.
  virtual std::optional<ProxyTerms> proxy_terms(const std::vector<Link>& /*links*/) const {
    return std::nullopt;
  }
  // Services that netfilter translates are found without its help. If the table is its own, it sets the
  // Service's `mode`, and its names if the chains or comments on the way hold them, and returns true.
  virtual bool describe_service(const Table& /*table*/, const std::vector<std::string>& /*chains*/,
                                const std::vector<std::string>& /*comments*/, Service& /*service*/) const {
    return false;
  }
  // Whether it puts the Services' addresses on that device, as a proxy that uses IPVS must.
  virtual bool holds_service_addresses(const Link& /*link*/) const { return false; }
  // The Services on a port that it keeps elsewhere, such as in IPVS or a BPF map, by address.
  virtual std::map<Address, Service> services_on(Protocol /*protocol*/, uint16_t /*port*/,
                                                 NodeState& /*node*/, NetnsId /*netns*/,
                                                 Time /*since*/) const {
    return {};
  }
  // One of those. A plugin that can look it up without listing them all overrides this, and need then list
  // only their addresses. A Service that does not exist says that the plugin could not tell.
  virtual std::optional<Service> service_at(Protocol protocol, const Endpoint& address, NodeState& node,
                                            NetnsId netns, Time since) const {
    const std::map<Address, Service> all = services_on(protocol, address.port, node, netns, since);
    const auto found = all.find(address.address);
    return found != all.end() ? std::optional(found->second) : std::nullopt;
  }
  // Pods behind a veth or a netkit device are found without its help. These are its others.
  virtual std::vector<PodAddress> other_pods(NodeState& /*node*/, NetnsId /*netns*/, Time /*since*/) const {
    return {};
  }

  const Role role;
  const int rank;
};

using Plugins = std::span<const Plugin* const>;

// One for each file in dataplane/plugins, by rank.
Plugins all_plugins();

// Whether the namespace has a device whose name starts so, and which is no bridge's port.
inline bool has_device(const std::vector<Link>& links, std::string_view prefix) {
  return any_of(links, [&](const Link& link) { return link.master == 0 && link.name.starts_with(prefix); });
}

inline bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

}  // namespace dnstrace
