// Answers questions about the running node, from netlink and /proc. It changes nothing.
#pragma once

#include <memory>

#include "base/log.h"
#include "kernel/netlink.h"
#include "node/pods/pod_directory.h"
#include "node/proc_net.h"
#include "node/rules/ruleset.h"
#include "node/topology.h"

namespace dnstrace {

class LiveNode final : public NodeState {
 public:
  // `path` names the node's namespace, and hides all but it and its pods. If it is empty the node is the
  // current namespace, and the whole kernel is in view.
  static Result<std::unique_ptr<LiveNode>> open(const std::string& path, const std::string& host_root);

  const Netns& netns() const { return node_; }
  // Up to date with every change that the kernel announced before `since`.
  const Topology& topology(Time since);
  size_t pod_count();
  // The port that a WireGuard device of the node listens on; zero if unknown.
  uint16_t wireguard_port(uint32_t ifindex, Time now);
  PodDirectory& pods() { return pods_; }
  ResolvConf own_resolv_conf() const { return read_resolv_conf(host_); }
  // What is missing from pods' names, in sentences.
  std::vector<std::string> blind_spots();
  void add_netns(const std::string& path) { namespaces_.add(path); }
  std::optional<Netns> open_netns(NetnsId netns, Time since);
  // Drops what is cached about namespaces that are no longer asked about.
  void forget_old(Time now);

  NetnsId node_netns() const override { return node_.inode(); }
  bool in_view(NetnsId netns, Time since) override;
  bool leads_outside(NetnsId netns, uint32_t ifindex, Time since) override;
  bool has_user_space_stack(NetnsId netns, uint32_t ifindex, bool ipv6, Time since) override;
  NamespaceName name_of(NetnsId netns) override;
  std::string pod_in(NetnsId netns, Time time) override;
  std::string pod_at(const Address& address, Time time) override;
  std::string pod_of(const Process& process, Time time) override { return pods_.of(process, time); }
  std::optional<Pod> find_pod(NetnsId node, const Address& address, Time since) override;
  std::vector<Pod> pods_with(NetnsId node, const Address& address, Time since) override;
  const ClusterDns& cluster_dns() override;
  std::vector<Address> pod_addresses(NetnsId node, Time since) override;
  std::optional<FarEnd> far_end(NetnsId netns, const Link& veth, Time since) override;
  ResolverRole resolver_role(NetnsId netns, uint32_t pid, const Address& address) override;
  Snapshot<Link> links(NetnsId netns, Time since) override;
  Snapshot<Route> routes(NetnsId netns, Time since) override;
  Snapshot<PolicyRule> policy_rules(NetnsId netns, Time since) override;
  Snapshot<Listener> listeners(NetnsId netns, Protocol protocol, Time since) override;
  Snapshot<NeighbourTable> neighbour_tables(NetnsId netns, Time since) override;
  Snapshot<IpvsService> ipvs_services(NetnsId netns, Time since) override;
  Snapshot<IpvsFlow> ipvs_flows(NetnsId netns, Time since) override;
  Snapshot<Neighbour> neighbours(NetnsId netns, Time since) override;
  Snapshot<Neighbour> tunnel_peers(NetnsId netns, Time since) override;
  Snapshot<PortVlans> port_vlans(NetnsId netns, Time since) override;
  Snapshot<NetfilterQueue> netfilter_queues(NetnsId netns, Time since) override;
  Snapshot<WireGuardPeer> wireguard_peers(NetnsId netns, uint32_t ifindex, Time since) override;
  Snapshot<IpsecPolicy> ipsec_policies(NetnsId netns, Time since) override;
  Snapshot<IpsecState> ipsec_states(NetnsId netns, Time since) override;
  Snapshot<ProgramEffects> programs_reached_from(uint32_t id, Time since) override;
  Snapshot<BpfMap> maps_of(uint32_t program, Time since) override;
  Snapshot<uint8_t> map_value(const BpfMap& map, const MapBytes& key) override;
  Snapshot<MapBytes> map_keys(const BpfMap& map, Time since) override;
  Snapshot<Program> tc_programs(NetnsId netns, uint32_t ifindex, bool ingress, Time since) override;
  std::optional<int64_t> sysctl(NetnsId netns, const std::string& path, Time since) override;
  std::optional<int64_t> counter(NetnsId netns, const std::string& name, Time since) override;
  std::optional<Rule> find_rule(const RulePath& path) override;
  std::vector<Rule> rules_of(NetnsId netns, const Table& table, const std::string& chain,
                             Time since) override;
  bool has_chain(NetnsId netns, const Table& table, const std::string& chain) override;
  RuleWalk walk_rules(NetnsId netns, const RuleQuery& query, Time since) override;

 private:
  // For what is asked on every exchange and seldom changes.
  static constexpr Duration kSlowRefresh = 5s;
  static constexpr Duration kAddressRefresh = 30s;
  static constexpr Duration kKeepUnused = 60s;
  // How stale a failed search for a namespace may be.
  static constexpr Duration kSearchAgain = 100ms;

  template <typename T>
  struct Cached {
    std::shared_ptr<const T> value;
    Time read_at = Time::min();
  };
  template <typename T>
  using CachedList = Cached<std::vector<T>>;
  struct Known {
    Time used_at{};
    CachedList<Link> links;
    CachedList<Address> addresses;
    uint32_t host_link = 0;  // of the pod that had those; a new pod soon gets a dead one's namespace number
    CachedList<uint32_t> tapped_devices;
    Cached<bool> shares_uplink;
    CachedList<Route> routes;
    CachedList<PolicyRule> policy_rules;
    CachedList<NeighbourTable> neighbour_tables;
    CachedList<IpvsService> ipvs_services;
    CachedList<IpvsFlow> ipvs_flows;
    CachedList<Neighbour> neighbours;
    CachedList<Neighbour> tunnel_peers;
    CachedList<PortVlans> port_vlans;
    CachedList<NetfilterQueue> netfilter_queues;
    CachedList<IpsecPolicy> ipsec_policies;
    CachedList<IpsecState> ipsec_states;
    std::map<uint32_t, CachedList<WireGuardPeer>> wireguard_peers;
    std::map<uint32_t, Cached<uint16_t>> wireguard_ports;
    Cached<Counters> counters;
    std::map<Protocol, CachedList<Listener>> listeners;
    std::map<std::pair<uint32_t, bool>, CachedList<Program>> tc_programs;
    std::map<std::string, Cached<int64_t>> sysctls;
    std::map<int32_t, Cached<NetnsId>> peers;  // by the number that its links give them
    Ruleset ruleset;
    Topology topology;  // for another node in the same kernel
  };

  LiveNode(Netns node, Root host, Netlink changes, NetnsId own, bool narrow)
      : node_(std::move(node)),
        host_(std::move(host)),
        changes_(std::move(changes)),
        own_(own),
        narrow_(narrow) {}

  Known& known(NetnsId netns);
  bool shares_uplink(NetnsId netns, Time since);
  Snapshot<Address> addresses_of(const Pod& pod, Time since);
  std::vector<uint32_t> processes_in(NetnsId netns, Time since);
  Time addresses_fresh_since(const Topology& layout, Time since) const;
  bool pod_holds(const Pod& pod, const Address& address, Time read_after, Time since);
  const Topology& topology_of(NetnsId node, Time since);
  template <typename T, typename Read>
  std::shared_ptr<const T> refresh(Cached<T>& cached, NetnsId netns, Time since, Read read);

  Netns node_;
  Root host_;
  Netlink changes_;
  NetnsId own_;
  bool narrow_;
  Namespaces namespaces_{host_};
  PodDirectory pods_{host_, namespaces_, node_.inode(),
                     [this](NetnsId netns) { return in_view(netns, monotonic_now() - 1s); }};
  ClusterDns cluster_dns_;
  Time cluster_dns_read_at_ = Time::min();
  Topology topology_;
  bool topology_stale_ = true;
  Time changes_read_at_ = Time::min();
  Time route_added_at_ = Time::min();
  std::map<NetnsId, Known> known_;
  std::map<uint32_t, CachedList<ProgramEffects>> programs_;  // by the first one's id
  std::map<uint32_t, CachedList<BpfMap>> maps_;              // by their program's id
  std::map<uint32_t, CachedList<MapBytes>> map_keys_;
  Time now_{};
};

template <typename T, typename Read>
std::shared_ptr<const T> LiveNode::refresh(Cached<T>& cached, NetnsId netns, Time since, Read read) {
  if (cached.read_at >= since) return cached.value;
  cached = {nullptr, monotonic_now()};
  if (const auto handle = open_netns(netns, since)) {
    Result<T> result = read(*handle);
    if (result) cached.value = std::make_shared<T>(std::move(*result));
    if (!result) log::debug(result.error().message);
  }
  return cached.value;
}

}  // namespace dnstrace
