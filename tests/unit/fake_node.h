// A node whose state a test builds: node.with_route(...).with_sysctl(...).
#pragma once

#include <map>

#include "base/lists.h"
#include "model/node_state.h"
#include "samples.h"

namespace dnstrace {

constexpr NetnsId kNode = 1;
constexpr NetnsId kClientPod = 2;
constexpr NetnsId kServerPod = 3;
constexpr uint32_t kUplink = 9;
constexpr uint32_t kClientVeth = 5;
constexpr uint32_t kServerVeth = 6;
constexpr uint8_t kBirdProtocol = 12;

inline Prefix prefix(std::string_view text) {
  return Prefix::parse(text).value();
}

// Its devices, routes and rules are in the node's own namespace. Its sockets, sysctls and counters are in
// every one.
class FakeNode : public NodeState {
 public:
  size_t nat_walks = 0;

  // It replaces a device with the same index.
  FakeNode& with_link(Link link) {
    std::erase_if(links_, [&](const Link& each) { return each.ifindex == link.ifindex; });
    return add(links_, std::move(link));
  }

  FakeNode& without_link(uint32_t ifindex) {
    std::erase_if(links_, [&](const Link& each) { return each.ifindex == ifindex; });
    return *this;
  }

  FakeNode& with_route(Route route) { return add(routes_, std::move(route)); }

  // Through the uplink.
  FakeNode& with_route(std::string_view to, std::string_view gateway, uint8_t protocol = 0) {
    return with_route({.prefix = prefix(to),
                       .table = kMainTable,
                       .protocol = protocol,
                       .next_hops = {{kUplink, ip(gateway)}}});
  }

  FakeNode& with_blackhole(std::string_view to, uint32_t table = kMainTable) {
    return with_route({Route::Type::blackhole, prefix(to), table});
  }

  FakeNode& with_ip_rule(PolicyRule rule) { return add(ip_rules_, std::move(rule)); }
  FakeNode& with_pod(const Address& address, Pod pod = {kClientPod, kClientVeth}) {
    return set(pods_, address, pod);
  }
  FakeNode& with_pod_name(NetnsId netns, std::string name, Time from = Time::min()) {
    pods_made_[netns] = from;
    return set(pod_names_, netns, std::move(name));
  }
  FakeNode& with_resolver(const Address& address, ResolverRole role) {
    return set(resolvers_, address, role);
  }
  FakeNode& with_listener(Listener listener) { return add(listeners_, std::move(listener)); }
  FakeNode& with_sysctl(const std::string& path, int64_t value) { return set(numbers_, path, value); }
  FakeNode& with_counter(const std::string& name, int64_t value) { return set(numbers_, name, value); }
  FakeNode& with_neighbour_table(NeighbourTable table) {
    neighbour_tables_ = {table};
    return *this;
  }
  FakeNode& with_ipvs_service(IpvsService service) { return add(ipvs_services_, std::move(service)); }
  FakeNode& with_ipvs_flow(IpvsFlow flow) { return add(ipvs_flows_, flow); }
  FakeNode& with_tc_program(Program program) { return add(tc_programs_, std::move(program)); }
  FakeNode& with_neighbour(const Neighbour& item) { return add(neighbours_, item); }
  FakeNode& with_tunnel_peer(const Neighbour& item) { return add(tunnel_peers_, item); }
  FakeNode& with_port_vlans(const PortVlans& item) { return add(port_vlans_, item); }
  FakeNode& with_netfilter_queue(const NetfilterQueue& item) { return add(netfilter_queues_, item); }
  FakeNode& with_wireguard_peer(const WireGuardPeer& item) { return add(wireguard_peers_, item); }
  FakeNode& with_ipsec_policy(const IpsecPolicy& item) { return add(ipsec_policies_, item); }
  FakeNode& with_ipsec_state(const IpsecState& item) { return add(ipsec_states_, item); }
  FakeNode& with_program_chain(const std::vector<ProgramEffects>& chain) {
    return set(chains_, chain.at(0).program.id, chain);
  }
  // It replaces the program's map of that name.
  FakeNode& with_map(uint32_t program, const std::string& name, uint32_t key_size, uint32_t value_size,
                     std::map<MapBytes, MapBytes> entries = {}) {
    std::erase_if(maps_[program], [&](const BpfMap& map) { return name.starts_with(map.name); });
    entries_.push_back(std::move(entries));
    return add(maps_[program], {static_cast<uint32_t>(entries_.size() - 1),
                                name.substr(0, BpfMap::kNameLength), key_size, value_size});
  }
  // A second pod with the address.
  FakeNode& with_twin(const Address& address, Pod pod) { return set(twins_, address, pod); }
  FakeNode& with_pod_link(NetnsId netns, Link link) { return add(pod_links_[netns], std::move(link)); }
  FakeNode& with_cluster_dns(ClusterDns dns) {
    cluster_dns_ = std::move(dns);
    return *this;
  }

  // A rule that the kernel can name by its handle, which is its `number`.
  FakeNode& with_rule(const Rule& rule) {
    return set(rules_, static_cast<uint64_t>(rule.number.value()), rule);
  }
  // A rule that trying a packet on the ruleset finds.
  FakeNode& with_match(RuleMatch match) { return add(matches_, std::move(match)); }

  FakeNode& with_service(const Address& address, const Endpoint& backend) {
    return with_match({.action = RuleMatch::Action::dnat,
                       .table = {.name = "nat"},
                       .destination = address,
                       .translation = backend});
  }

  // Whether the rules that it gives are the ones in force, and not an older copy.
  FakeNode& with_current_rules(bool current) {
    current_ = current;
    return *this;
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
  std::string pod_in(NetnsId netns, Time time) override {
    return time < pods_made_[netns] ? "" : pod_names_[netns];
  }
  std::string pod_at(const Address& address, Time) override {
    return pods_.contains(address) ? pod_names_[pods_[address].netns] : "";
  }
  std::string pod_of(const Process&, Time) override { return {}; }
  std::optional<Pod> find_pod(NetnsId node, const Address& address, Time) override {
    return node == kNode ? find(pods_, address) : std::nullopt;
  }
  std::vector<Pod> pods_with(NetnsId node, const Address& address, Time) override {
    std::vector<Pod> pods;
    for (const auto* each : {&pods_, &twins_}) {
      if (node == kNode && each->contains(address)) pods.push_back(each->at(address));
    }
    return pods;
  }
  const ClusterDns& cluster_dns() override { return cluster_dns_; }
  Snapshot<Neighbour> neighbours(NetnsId netns, Time) override { return only_on_node(netns, neighbours_); }
  Snapshot<Neighbour> tunnel_peers(NetnsId netns, Time) override {
    return only_on_node(netns, tunnel_peers_);
  }
  Snapshot<PortVlans> port_vlans(NetnsId netns, Time) override { return only_on_node(netns, port_vlans_); }
  Snapshot<NetfilterQueue> netfilter_queues(NetnsId netns, Time) override {
    return only_on_node(netns, netfilter_queues_);
  }
  Snapshot<WireGuardPeer> wireguard_peers(NetnsId netns, uint32_t, Time) override {
    return only_on_node(netns, wireguard_peers_);
  }
  Snapshot<IpsecPolicy> ipsec_policies(NetnsId netns, Time) override {
    return only_on_node(netns, ipsec_policies_);
  }
  Snapshot<IpsecState> ipsec_states(NetnsId netns, Time) override {
    return only_on_node(netns, ipsec_states_);
  }
  Snapshot<ProgramEffects> programs_reached_from(uint32_t id, Time) override {
    return chains_.contains(id) ? only_on_node(kNode, chains_[id]) : nullptr;
  }
  Snapshot<BpfMap> maps_of(uint32_t program, Time) override { return only_on_node(kNode, maps_[program]); }
  Snapshot<uint8_t> map_value(const BpfMap& map, const MapBytes& key) override {
    return key.size() == map.key_size
               ? only_on_node(kNode, find(entries_.at(map.id), key).value_or(MapBytes()))
               : nullptr;
  }
  Snapshot<MapBytes> map_keys(const BpfMap& map, Time) override {
    std::vector<MapBytes> keys;
    for (const auto& [key, value] : entries_.at(map.id)) keys.push_back(key);
    return only_on_node(kNode, keys);
  }
  std::vector<Address> pod_addresses(NetnsId node, Time) override {
    std::vector<Address> addresses;
    for (const auto& [address, pod] : pods_) {
      if (node == kNode) addresses.push_back(address);
    }
    return addresses;
  }
  std::optional<FarEnd> far_end(NetnsId, const Link&, Time) override { return std::nullopt; }
  ResolverRole resolver_role(NetnsId, uint32_t, const Address& address) override {
    return resolvers_[address];
  }
  Snapshot<Link> links(NetnsId netns, Time) override {
    return only_on_node(kNode, netns == kNode ? links_ : pod_links_[netns]);
  }
  Snapshot<Route> routes(NetnsId netns, Time) override { return only_on_node(netns, routes_); }
  Snapshot<PolicyRule> policy_rules(NetnsId netns, Time) override { return only_on_node(netns, ip_rules_); }
  Snapshot<Listener> listeners(NetnsId, Protocol, Time) override { return only_on_node(kNode, listeners_); }
  Snapshot<NeighbourTable> neighbour_tables(NetnsId, Time) override {
    return only_on_node(kNode, neighbour_tables_);
  }
  Snapshot<IpvsService> ipvs_services(NetnsId netns, Time) override {
    return only_on_node(netns, ipvs_services_);
  }
  Snapshot<IpvsFlow> ipvs_flows(NetnsId netns, Time) override { return only_on_node(netns, ipvs_flows_); }
  Snapshot<Program> tc_programs(NetnsId netns, uint32_t, bool, Time) override {
    return only_on_node(netns, tc_programs_);
  }
  std::optional<int64_t> sysctl(NetnsId, const std::string& path, Time) override {
    return find(numbers_, path);
  }
  std::optional<int64_t> counter(NetnsId, const std::string& name, Time) override {
    return find(numbers_, name);
  }
  std::optional<Rule> find_rule(const RulePath& path) override { return find(rules_, path.rule_handle); }
  std::vector<Rule> rules_of(NetnsId, const Table&, const std::string& chain, Time) override {
    std::vector<Rule> rules;
    for (const auto& [handle, rule] : rules_) {
      if (rule.chain == chain) rules.push_back(rule);
    }
    return rules;
  }
  bool has_chain(NetnsId netns, const Table& table, const std::string& chain) override {
    return !rules_of(netns, table, chain, {}).empty();
  }
  RuleWalk walk_rules(NetnsId netns, const RuleQuery& query, Time) override {
    nat_walks += query.nat;
    RuleWalk walk{.current = current_};
    for (const RuleMatch& match : matches_) {
      const bool translates =
          match.action == RuleMatch::Action::dnat || match.action == RuleMatch::Action::snat;
      const bool diverts =
          match.action == RuleMatch::Action::queue || match.action == RuleMatch::Action::notrack;
      if (netns == kNode && translates == query.nat && (!diverts || query.with_diversions) &&
          (!match.destination || !query.dst || match.destination == query.dst))
        walk.matches.push_back(match);
    }
    return walk;
  }

 private:
  template <typename T>
  FakeNode& add(std::vector<T>& list, T item) {
    list.push_back(std::move(item));
    return *this;
  }

  template <typename Key, typename T>
  FakeNode& set(std::map<Key, T>& map, const Key& key, T value) {
    map[key] = std::move(value);
    return *this;
  }

  template <typename Key, typename T>
  static std::optional<T> find(const std::map<Key, T>& map, const Key& key) {
    return map.contains(key) ? std::optional(map.at(key)) : std::nullopt;
  }

  template <typename T>
  static Snapshot<T> only_on_node(NetnsId netns, const std::vector<T>& list) {
    return std::make_shared<std::vector<T>>(netns == kNode ? list : std::vector<T>());
  }

  std::vector<Link> links_{{.ifindex = kUplink, .name = "eth0", .up = true, .carrier = true},
                           {.ifindex = kClientVeth, .name = "cali1", .up = true, .carrier = true}};
  std::vector<Route> routes_;
  std::vector<PolicyRule> ip_rules_;
  std::vector<Listener> listeners_;
  std::vector<NeighbourTable> neighbour_tables_;
  std::vector<IpvsService> ipvs_services_;
  std::vector<IpvsFlow> ipvs_flows_;
  std::vector<Program> tc_programs_;
  std::vector<Neighbour> neighbours_;
  std::vector<Neighbour> tunnel_peers_;
  std::vector<PortVlans> port_vlans_;
  std::vector<NetfilterQueue> netfilter_queues_;
  std::vector<WireGuardPeer> wireguard_peers_;
  std::vector<IpsecPolicy> ipsec_policies_;
  std::vector<IpsecState> ipsec_states_;
  std::map<uint32_t, std::vector<ProgramEffects>> chains_;
  std::map<uint32_t, std::vector<BpfMap>> maps_;
  std::vector<std::map<MapBytes, MapBytes>> entries_;  // by their map's id
  std::map<Address, Pod> twins_;
  std::map<NetnsId, std::vector<Link>> pod_links_;
  ClusterDns cluster_dns_;
  std::vector<RuleMatch> matches_;
  bool current_ = true;
  std::map<uint64_t, Rule> rules_;
  std::map<std::string, int64_t> numbers_;
  std::map<Address, Pod> pods_;
  std::map<NetnsId, std::string> pod_names_;
  std::map<NetnsId, Time> pods_made_;
  std::map<Address, ResolverRole> resolvers_;
};

}  // namespace dnstrace
