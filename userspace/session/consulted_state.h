// Passes diagnosis's questions on to the node, and keeps the answers for a recording.
#pragma once

#include <functional>
#include <map>

#include "model/node_state.h"

namespace dnstrace {

class ConsultedState final : public NodeState {
 public:
  using Lines = std::vector<std::string>;

  explicit ConsultedState(NodeState& node) : node_(node) {}

  // What was asked about a namespace, by topic, leaving out what was handed over a moment ago. Links, routes
  // and sockets are not among them, since they are listed whole.
  std::map<std::string_view, Lines> take(NetnsId netns, Time now);

  NetnsId node_netns() const override { return node_.node_netns(); }
  bool in_view(NetnsId netns, Time since) override { return node_.in_view(netns, since); }
  bool leads_outside(NetnsId netns, uint32_t ifindex, Time since) override {
    return node_.leads_outside(netns, ifindex, since);
  }
  bool has_user_space_stack(NetnsId netns, uint32_t ifindex, bool ipv6, Time since) override {
    return node_.has_user_space_stack(netns, ifindex, ipv6, since);
  }
  NamespaceName name_of(NetnsId netns) override { return node_.name_of(netns); }
  std::string pod_in(NetnsId netns, Time time) override { return node_.pod_in(netns, time); }
  std::string pod_at(const Address& address, Time time) override { return node_.pod_at(address, time); }
  std::string pod_of(const Process& process, Time time) override { return node_.pod_of(process, time); }
  std::optional<Pod> find_pod(NetnsId node, const Address& address, Time since) override {
    return node_.find_pod(node, address, since);
  }
  std::vector<Pod> pods_with(NetnsId node, const Address& address, Time since) override {
    return node_.pods_with(node, address, since);
  }
  const ClusterDns& cluster_dns() override { return node_.cluster_dns(); }
  std::vector<Address> pod_addresses(NetnsId node, Time since) override {
    return node_.pod_addresses(node, since);
  }
  std::optional<FarEnd> far_end(NetnsId netns, const Link& veth, Time since) override {
    return node_.far_end(netns, veth, since);
  }
  Snapshot<Link> links(NetnsId netns, Time since) override { return node_.links(netns, since); }
  Snapshot<Route> routes(NetnsId netns, Time since) override { return node_.routes(netns, since); }
  Snapshot<PolicyRule> policy_rules(NetnsId netns, Time since) override {
    return node_.policy_rules(netns, since);
  }
  Snapshot<Listener> listeners(NetnsId netns, Protocol protocol, Time since) override {
    return node_.listeners(netns, protocol, since);
  }
  std::optional<Rule> find_rule(const RulePath& path) override { return node_.find_rule(path); }
  bool has_chain(NetnsId netns, const Table& table, const std::string& chain) override {
    return node_.has_chain(netns, table, chain);
  }

  ResolverRole resolver_role(NetnsId netns, uint32_t pid, const Address& address) override;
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
  Snapshot<ProgramEffects> programs_reached_from(uint32_t id, Time since) override {
    return node_.programs_reached_from(id, since);
  }
  Snapshot<BpfMap> maps_of(uint32_t program, Time since) override { return node_.maps_of(program, since); }
  Snapshot<uint8_t> map_value(const BpfMap& map, const MapBytes& key) override {
    return node_.map_value(map, key);
  }
  Snapshot<MapBytes> map_keys(const BpfMap& map, Time since) override { return node_.map_keys(map, since); }
  Snapshot<Program> tc_programs(NetnsId netns, uint32_t ifindex, bool ingress, Time since) override;
  std::optional<int64_t> sysctl(NetnsId netns, const std::string& path, Time since) override;
  std::optional<int64_t> counter(NetnsId netns, const std::string& name, Time since) override;
  std::vector<Rule> rules_of(NetnsId netns, const Table& table, const std::string& chain,
                             Time since) override;
  RuleWalk walk_rules(NetnsId netns, const RuleQuery& query, Time since) override;

 private:
  struct Answer {
    Time asked_at{};
    std::optional<Time> taken_at;
    std::function<void(Lines&)> describe;  // empty once it is taken
  };

  void note(NetnsId netns, std::string_view topic, std::string question,
            std::function<void(Lines&)> describe);
  template <typename Item>
  Snapshot<Item> note_list(NetnsId netns, std::string_view topic, const std::string& question,
                           Snapshot<Item> list);
  std::optional<int64_t> note_number(NetnsId netns, std::string_view topic, const std::string& name,
                                     std::optional<int64_t> value);

  NodeState& node_;
  std::map<std::tuple<NetnsId, std::string_view, std::string>, Answer> answers_;
};

}  // namespace dnstrace
