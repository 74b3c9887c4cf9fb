// What the plugins recognise, and what a further one can add.
#include <gmock/gmock.h>

#include <set>

#include "dataplane/data_plane.h"
#include "dataplane/services.h"
#include "diagnose/catalogue.h"
#include "fake_node.h"

namespace dnstrace {
namespace {

std::string network_plugin_with(std::initializer_list<Link> links) {
  FakeNode node;
  node.without_link(kClientVeth);
  uint32_t ifindex = 100;
  for (Link link : links) {
    link.ifindex = ifindex++;
    node.with_link(link);
  }
  return detect_data_path(node, {}).front();
}

TEST(DataPlane, EachPluginIsKnownByItsDevices) {
  EXPECT_EQ(network_plugin_with({}), "network plugin unknown");
  EXPECT_EQ(network_plugin_with({{.name = "cali1"}}), "Calico");
  EXPECT_EQ(network_plugin_with({{.name = "cali1"}, {.name = "vxlan.calico"}}), "Calico VXLAN");
  EXPECT_EQ(network_plugin_with({{.name = "cali1"}, {.name = "flannel.1"}}), "Canal");
  EXPECT_EQ(network_plugin_with({{.name = "cilium_host"}}), "Cilium");
  EXPECT_EQ(network_plugin_with({{.name = "veth1", .xdp = Program{"_agent"}}}), "Mizar");
  const Link port{.name = "veth1", .kind = "veth", .master = 100, .hairpin = true};
  EXPECT_EQ(network_plugin_with({{.name = "cni0"}, port}), "bridge cni0");
  EXPECT_EQ(network_plugin_with({{.name = "cni0"}, port, {.name = "flannel.1"}}), "flannel");
  EXPECT_EQ(network_plugin_with({{.name = "kube-bridge"}, port}), "kube-router");
}

TEST(DataPlane, IpvsOutranksTheChainsThatItAlsoHas) {
  FakeNode node;
  EXPECT_EQ(detect_data_path(node, {}).back(), "no kube-proxy rules");
  EXPECT_EQ(detect_data_path(node.with_rule({"KUBE-SERVICES", 1}), {}).back(), "kube-proxy iptables");
  EXPECT_EQ(detect_data_path(node.with_ipvs_service({}), {}).back(), "kube-proxy IPVS");
}

struct MapPlugin final : Plugin {
  MapPlugin() : Plugin(Role::network, 1) {}

  std::string recognise(NodeState&, const std::vector<Link>&, Time) const override { return "maps"; }

  std::map<Address, Service> services_on(Protocol, uint16_t port, NodeState&, NetnsId, Time) const override {
    if (port != kDnsPort) return {};
    return {
        {ip("10.96.0.10"), {.balancer = Service::Balancer::program, .backends = {endpoint("10.0.0.7:53")}}}};
  }

  std::vector<PodAddress> other_pods(NodeState&, NetnsId, Time) const override {
    return {{ip("10.0.0.7"), {0, 12}}};
  }
};

TEST(DataPlane, APluginMayKeepServicesAndPodsOfItsOwn) {
  FakeNode node;
  const MapPlugin plugin;
  const std::array<const Plugin*, 1> plugins{&plugin};
  Services services(node, plugins);
  EXPECT_THAT(services.find(kNode, false, Protocol::udp, endpoint("10.96.0.10:53"), {})->backends,
              testing::ElementsAre(endpoint("10.0.0.7:53")));
  EXPECT_FALSE(services.find(kNode, false, Protocol::udp, endpoint("10.96.0.11:53"), {})->exists());
  EXPECT_EQ(services.on_port(kNode, false, kDnsPort, {}).size(), 1);
  EXPECT_EQ(other_pods(node, kNode, {}, plugins).at(0).pod.host_link, 12);
}

// It keeps a copy of its rules, as is done with an iptables-legacy table.
class NodeWithCopy : public FakeNode {
 public:
  static constexpr Time kCopiedAt{10s};
  bool is_resting = false;

  RuleWalk walk_rules(NetnsId netns, const RuleQuery& query, Time since) override {
    if (since > kCopiedAt && !is_resting) return FakeNode::walk_rules(netns, query, since);
    RuleWalk walk =
        copy_.with_service(ip("10.96.0.10"), endpoint("10.0.0.1:53")).walk_rules(netns, query, since);
    walk.whole = since <= kCopiedAt;
    walk.oldest_copy = kCopiedAt;
    return walk;
  }

 private:
  FakeNode copy_;
};

TEST(Services, AnOldCopyOfTheRulesDoesNotServeALaterQuery) {
  for (const bool was_resting : {false, true}) {
    NodeWithCopy node;
    node.with_service(ip("10.96.0.10"), endpoint("10.0.0.2:53"));
    Services services(node, {});
    const auto for_query_at = [&](Duration start) {
      return services.find(kNode, false, Protocol::udp, endpoint("10.96.0.10:53"), Time(start));
    };
    services.note_time(Time(12s));
    node.is_resting = was_resting;
    const auto for_first = for_query_at(8s);
    EXPECT_TRUE(for_first->complete) << was_resting;
    EXPECT_EQ(for_query_at(9s), for_first) << was_resting;
    node.is_resting = false;
    EXPECT_THAT(for_query_at(11s)->backends, testing::ElementsAre(endpoint("10.0.0.2:53"))) << was_resting;
  }
}

TEST(Catalogue, NoTwoCausesShareAnIdOrARank) {
  std::set<std::string_view> ids;
  std::set<int> ranks;
  for (const Cause& cause : cause_catalogue()) {
    EXPECT_TRUE(ids.insert(cause.id).second && ranks.insert(cause.rank).second) << cause.id;
  }
  EXPECT_EQ(cause_catalogue().back().id, "kernel-drop");
}

TEST(ServiceProxy, IsKubeProxyUnlessAnotherShowsItself) {
  FakeNode node;
  EXPECT_EQ(proxy_terms(node.with_link({.ifindex = 20, .name = "kube-bridge"}), {}).name, "kube-proxy");
  const ProxyTerms terms = proxy_terms(node.with_link({.ifindex = 21, .name = "kube-dummy-if"}), {});
  EXPECT_EQ(terms.name, "kube-router");
  EXPECT_EQ(terms.conntrack_limit_option, "");
}

}  // namespace
}  // namespace dnstrace
