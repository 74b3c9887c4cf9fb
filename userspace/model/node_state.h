// What diagnosis may ask about the node.
#pragma once

#include <memory>

#include "model/bpf_map.h"
#include "model/encryption.h"
#include "model/network.h"
#include "model/pod.h"

namespace dnstrace {

struct NamespaceName {
  std::string label;    // "node", "netns web", "netns 4026532801"
  std::string path;     // for nsenter; empty if unknown
  bool is_own = false;  // the tracer runs in it, so commands need no nsenter
};

struct Pod {
  NetnsId netns = 0;
  uint32_t host_link = 0;  // the node's end of its veth
};

struct FarEnd {
  NetnsId netns = 0;
  Link link;
};

// What a resolv.conf says about an address.
struct ResolverRole {
  bool of_client = false;
  bool of_cluster = false;  // the client's file is one that a kubelet wrote for cluster DNS
  bool of_node = false;
  bool of_kubelet = false;  // its configuration says so
};

// A list as it was at one moment. Null if it could not be read.
template <typename T>
using Snapshot = std::shared_ptr<const std::vector<T>>;

// The list, or an empty one.
template <typename T>
const std::vector<T>& items(const Snapshot<T>& snapshot) {
  static const std::vector<T> kNone;
  return snapshot ? *snapshot : kNone;
}

// `since` is when the thing being explained happened: an answer is never older than that.
class NodeState {
 public:
  virtual ~NodeState() = default;

  virtual NetnsId node_netns() const = 0;
  virtual bool in_view(NetnsId netns, Time since) = 0;
  // Whether a packet sent on this device passes out of sight.
  virtual bool leads_outside(NetnsId netns, uint32_t ifindex, Time since) = 0;
  // Whether the namespace leaves that family's packets on the device to a network stack in user space.
  virtual bool has_user_space_stack(NetnsId netns, uint32_t ifindex, bool ipv6, Time since) = 0;
  virtual NamespaceName name_of(NetnsId netns) = 0;

  // Each gives the "NS/NAME" of a pod of this node at that time, or nothing.
  virtual std::string pod_in(NetnsId netns, Time time) = 0;
  virtual std::string pod_at(const Address& address, Time time) = 0;
  // For the host's network. Ask as soon as the process is seen, since it may not last.
  virtual std::string pod_of(const Process& process, Time time) = 0;

  virtual std::optional<Pod> find_pod(NetnsId node, const Address& address, Time since) = 0;
  // There should be one at most.
  virtual std::vector<Pod> pods_with(NetnsId node, const Address& address, Time since) = 0;
  // Without loopback and link-local ones. Empty for a namespace that is no node.
  virtual std::vector<Address> pod_addresses(NetnsId node, Time since) = 0;
  virtual std::optional<FarEnd> far_end(NetnsId netns, const Link& veth, Time since) = 0;
  virtual ResolverRole resolver_role(NetnsId netns, uint32_t pid, const Address& address) = 0;
  // By the kubelet's configuration, or else by the pods' resolv.conf.
  virtual const ClusterDns& cluster_dns() = 0;

  virtual Snapshot<Link> links(NetnsId netns, Time since) = 0;
  virtual Snapshot<Route> routes(NetnsId netns, Time since) = 0;
  virtual Snapshot<PolicyRule> policy_rules(NetnsId netns, Time since) = 0;
  virtual Snapshot<Listener> listeners(NetnsId netns, Protocol protocol, Time since) = 0;
  virtual Snapshot<NeighbourTable> neighbour_tables(NetnsId netns, Time since) = 0;
  virtual Snapshot<IpvsService> ipvs_services(NetnsId netns, Time since) = 0;
  virtual Snapshot<IpvsFlow> ipvs_flows(NetnsId netns, Time since) = 0;
  virtual Snapshot<Neighbour> neighbours(NetnsId netns, Time since) = 0;
  // The forwarding entries of VXLAN devices.
  virtual Snapshot<Neighbour> tunnel_peers(NetnsId netns, Time since) = 0;
  virtual Snapshot<PortVlans> port_vlans(NetnsId netns, Time since) = 0;
  virtual Snapshot<NetfilterQueue> netfilter_queues(NetnsId netns, Time since) = 0;
  virtual Snapshot<WireGuardPeer> wireguard_peers(NetnsId netns, uint32_t ifindex, Time since) = 0;
  virtual Snapshot<IpsecPolicy> ipsec_policies(NetnsId netns, Time since) = 0;
  virtual Snapshot<IpsecState> ipsec_states(NetnsId netns, Time since) = 0;
  // The BPF program, and then each that it can reach through tail calls. Null unless all were read.
  virtual Snapshot<ProgramEffects> programs_reached_from(uint32_t id, Time since) = 0;
  // The maps that the program uses, and then those of the programs that it calls, as far as they can be
  // found.
  virtual Snapshot<BpfMap> maps_of(uint32_t program, Time since) = 0;
  // As it is now. Empty if there is no such entry.
  virtual Snapshot<uint8_t> map_value(const BpfMap& map, const MapBytes& key) = 0;
  virtual Snapshot<MapBytes> map_keys(const BpfMap& map, Time since) = 0;
  // Other programs' tc filters and tcx programs.
  virtual Snapshot<Program> tc_programs(NetnsId netns, uint32_t ifindex, bool ingress, Time since) = 0;
  // `path` is below /proc/sys, as in "net/ipv4/ip_forward".
  virtual std::optional<int64_t> sysctl(NetnsId netns, const std::string& path, Time since) = 0;
  // By the name that nstat gives it, as in "UdpInCsumErrors".
  virtual std::optional<int64_t> counter(NetnsId netns, const std::string& name, Time since) = 0;

  // The rule with the path's handle, if it is still there.
  virtual std::optional<Rule> find_rule(const RulePath& path) = 0;
  virtual std::vector<Rule> rules_of(NetnsId netns, const Table& table, const std::string& chain,
                                     Time since) = 0;
  virtual bool has_chain(NetnsId netns, const Table& table, const std::string& chain) = 0;
  virtual RuleWalk walk_rules(NetnsId netns, const RuleQuery& query, Time since) = 0;
};

}  // namespace dnstrace
