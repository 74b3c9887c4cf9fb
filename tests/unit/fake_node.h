// A node whose state a test sets.
#pragma once

#include <map>
#include <set>

#include "model/node_state.h"

namespace dnstrace {

constexpr NetnsId kNode = 1;
constexpr NetnsId kClientPod = 2;
constexpr NetnsId kServerPod = 3;
constexpr uint32_t kUplink = 9;

struct FakeNode : NodeState {
  std::vector<Route> routes;
  std::vector<Listener> sockets;
  std::map<uint64_t, NftRule> rules;
  std::vector<LegacyDrop> legacy;
  std::set<Address> pods;
  std::set<Address> resolvers;

  bool in_view(NetnsId, Time) override { return true; }
  bool leads_outside(NetnsId netns, uint32_t ifindex, Time) override {
    return netns == kNode && ifindex == kUplink;
  }
  NamespaceName name_of(NetnsId netns) override {
    return netns == kNode ? NamespaceName{"node", "", true} : NamespaceName{"netns pod", "/run/netns/pod"};
  }
  bool is_own_address(NetnsId, const Address&, Time) override { return false; }
  bool is_pod_address(NetnsId, const Address& address, Time) override { return pods.contains(address); }
  bool is_configured_resolver(NetnsId, uint32_t, const Address& address) override {
    return resolvers.contains(address);
  }
  std::optional<std::vector<Route>> routes_to(NetnsId, const Address&, Time) override { return routes; }
  std::optional<std::vector<Listener>> listeners(NetnsId, Protocol, Time) override { return sockets; }
  bool has_nft_chain(NetnsId, const FilterVerdict&) override { return false; }
  std::optional<NftRule> nft_rule(NetnsId, const FilterVerdict& verdict) override {
    const auto rule = rules.find(verdict.rule_handle);
    return rule == rules.end() ? std::nullopt : std::optional(rule->second);
  }
  std::optional<std::vector<LegacyDrop>> legacy_drops(NetnsId, const FilterVerdict&, Time) override {
    return legacy;
  }
};

}  // namespace dnstrace
