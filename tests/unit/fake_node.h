// A node whose state a test sets.
#pragma once

#include <map>

#include "base/lists.h"
#include "model/node_state.h"

namespace dnstrace {

constexpr NetnsId kNode = 1;
constexpr NetnsId kClientPod = 2;
constexpr NetnsId kServerPod = 3;
constexpr uint32_t kUplink = 9;
constexpr uint32_t kClientVeth = 5;

// All of its state is the node's own namespace's.
struct FakeNode : NodeState {
  std::vector<Link> devices{{.ifindex = kUplink, .name = "eth0", .up = true, .carrier = true},
                            {.ifindex = kClientVeth, .name = "cali1", .up = true, .carrier = true}};
  std::vector<Route> table;
  std::vector<Listener> sockets;
  std::map<uint64_t, Rule> rules;
  RuleWalk filter_walk;
  RuleWalk nat_walk;
  std::vector<Address> pods;
  std::map<NetnsId, std::string> pod_names;
  std::map<Address, ResolverRole> resolvers;

  template <typename T>
  static Snapshot<T> only_on_node(NetnsId netns, const std::vector<T>& list) {
    return std::make_shared<std::vector<T>>(netns == kNode ? list : std::vector<T>());
  }

  NetnsId node_netns() const override { return kNode; }
  bool in_view(NetnsId, Time) override { return true; }
  bool leads_outside(NetnsId netns, uint32_t ifindex, Time) override {
    return netns == kNode && ifindex == kUplink;
  }
  bool has_user_space_stack(NetnsId, uint32_t, bool, Time) override { return false; }
  NamespaceName name_of(NetnsId netns) override {
    return netns == kNode ? NamespaceName{"node", "", true} : NamespaceName{"netns pod", "/run/netns/pod"};
  }
  std::string pod_in(NetnsId netns, Time) override { return pod_names[netns]; }
  std::string pod_at(const Address&, Time) override { return {}; }
  std::string pod_of(const Process&, Time) override { return {}; }
  std::optional<Pod> find_pod(NetnsId node, const Address& address, Time) override {
    return node == kNode && holds(pods, address) ? std::optional(Pod{kClientPod}) : std::nullopt;
  }
  std::vector<Address> pod_addresses(NetnsId node, Time) override { return *only_on_node(node, pods); }
  std::optional<FarEnd> far_end(NetnsId, const Link&, Time) override { return std::nullopt; }
  ResolverRole resolver_role(NetnsId, uint32_t, const Address& address) override {
    return resolvers[address];
  }
  Snapshot<Link> links(NetnsId netns, Time) override { return only_on_node(netns, devices); }
  Snapshot<Route> routes(NetnsId netns, Time) override { return only_on_node(netns, table); }
  Snapshot<PolicyRule> policy_rules(NetnsId, Time) override { return nullptr; }
  Snapshot<Listener> listeners(NetnsId, Protocol, Time) override { return only_on_node(kNode, sockets); }
  Snapshot<NeighbourTable> neighbour_tables(NetnsId, Time) override { return nullptr; }
  Snapshot<IpvsService> ipvs_services(NetnsId, Time) override { return nullptr; }
  Snapshot<IpvsFlow> ipvs_flows(NetnsId, Time) override { return nullptr; }
  Snapshot<Program> tc_programs(NetnsId, uint32_t, bool, Time) override { return nullptr; }
  std::optional<int64_t> sysctl(NetnsId, const std::string&, Time) override { return std::nullopt; }
  std::optional<int64_t> counter(NetnsId, const std::string&, Time) override { return std::nullopt; }
  std::optional<Rule> find_rule(const RulePath& path) override {
    const auto rule = rules.find(path.rule_handle);
    return rule == rules.end() ? std::nullopt : std::optional(rule->second);
  }
  std::vector<Rule> rules_of(NetnsId, const Table&, const std::string&, Time) override { return {}; }
  bool has_chain(NetnsId, const Table&, const std::string&) override { return false; }
  RuleWalk walk_rules(NetnsId, const RuleQuery& query, Time) override {
    return query.nat ? nat_walk : filter_walk;
  }
};

}  // namespace dnstrace
