// Causes that name the root behind an older cause, which stays as the symptom. Each test has a hit and a near
// miss.
#include "cause_fixture.h"
#include "model/selection.h"

namespace dnstrace {
namespace {

class Roots : public Causes {
 protected:
  static constexpr uint32_t kDevice = 20;

  void add_device(Link link) {
    link.ifindex = kDevice;
    link.up = true;
    node.with_link(std::move(link));
  }

  // Routed to the device that was added, and handed to it.
  PacketEvent sent_to_device(PacketEvent query, std::string_view name, const Address& gateway = {}) {
    query.hop.device = ShortName::of(name);
    query.hop.via = gateway;
    step(query, Step::forward, kNode);
    step(query, Step::transmit, kNode, kDevice);
    return query;
  }

  // A query that never leaves its pod, and that nothing listens for.
  std::string cause_of_refusal_in_pod(const Endpoint& target, const Endpoint& reached) {
    PacketEvent query = packet({asked.src, target}, Leg::request, dns_query(++id));
    step(query, Step::send, kClientPod);
    query.hop.tuple.dst = reached;
    query.nat_path = id;
    step(query, Step::receive, kClientPod, 1);
    drop(query, kClientPod, "NO_SOCKET");
    return cause();
  }

  std::string_view symptom() const { return latest.finding.value().symptom; }
};

TEST_F(Roots, SidecarNotReady) {
  for (const std::string chain : {"ISTIO_OUTPUT", "VPN"}) {
    node.with_rule({.chain = chain, .number = 1, .local_port = 5300});
    pipeline.on_rule_path(id + 1, {.netns = kClientPod,
                                   .table = {.name = "nat"},
                                   .chains = {chain},
                                   .by_rule = true,
                                   .rule_handle = 1});
    EXPECT_EQ(cause_of_refusal_in_pod(asked.dst, endpoint("127.0.0.1:5300")),
              chain == "VPN" ? "no-listener" : "sidecar-not-ready");
    EXPECT_EQ(symptom(), chain == "VPN" ? "" : "no-listener");
  }
}

TEST_F(Roots, ConntrackInvalid) {
  const Rule rule{.chain = "INPUT", .number = 1, .matches_invalid = true};
  EXPECT_EQ(cause_of_rule(query(), rule, Conntrack::fresh), "firewall-rule");
  EXPECT_EQ(cause_of_rule(query(), rule, Conntrack::none), "conntrack-invalid");
}

TEST_F(Roots, IgnoringTheSymptomIgnoresItsRoot) {
  cause_of_rule(query(), {.chain = "INPUT", .number = 1, .matches_invalid = true}, Conntrack::none);
  EXPECT_TRUE(is_ignored(latest, {{"firewall-rule"}}));
  EXPECT_TRUE(is_ignored(latest, {{"conntrack-invalid"}}));
  EXPECT_FALSE(is_ignored(latest, {{"kernel-drop"}}));
}

TEST_F(Roots, NfqueueDrop) {
  EXPECT_EQ(cause_of_drop(query(), "", "nf_queue"), "kernel-drop");
  node.with_match(
      {.action = RuleMatch::Action::queue, .rule = {.chain = "FORWARD", .number = 1, .queues = {{7, 7}}}});
  EXPECT_EQ(cause_of_drop(query(), "", "nf_queue"), "nfqueue-drop");
  node.with_netfilter_queue({.number = 7, .process = "agent"});
  EXPECT_EQ(cause_of_drop(query(), "", "nf_queue"), "kernel-drop");
  EXPECT_EQ(cause_of_drop(query(), "", "nfqnl_reinject"), "nfqueue-drop");
  EXPECT_THAT(latest.finding->explanation, testing::HasSubstr("agent"));
}

TEST_F(Roots, ACacheMayAnswerWhatItTookFromTheQueue) {
  PacketEvent taken = arrival(asked.dst);
  drop(taken, kNode, "", "nf_reinject");
  wait(500ms);
  PacketEvent answer = packet(asked.reversed(), Leg::reply, dns_reply(id));
  step(answer, Step::deliver, kClientPod);
  EXPECT_THAT(verdicts(), testing::ElementsAre("answered"));
}

TEST_F(Roots, TunnelNoPeerInVxlan) {
  const Mac peer{0x66, 0, 0, 0, 0, 2};
  add_device({.name = "flannel.1", .kind = "vxlan", .carrier = true});
  node.with_neighbour({kDevice, ip("10.244.2.0"), peer});
  for (const std::string expected : {"tunnel-no-peer", "kernel-drop"}) {
    EXPECT_EQ(cause_of_drop(sent_to_device(query(), "flannel.1", ip("10.244.2.0")), "", "vxlan_xmit"),
              expected);
    node.with_tunnel_peer({kDevice, ip("192.0.2.12"), peer});
  }
}

TEST_F(Roots, TunnelNoPeerInWireGuard) {
  add_device({.name = "wg0", .kind = "wireguard", .carrier = true});
  for (const std::string allowed : {"10.244.3.0/24", "10.244.2.0/24"}) {
    node.with_wireguard_peer({endpoint("192.0.2.12:51820"), {prefix(allowed)}});
    EXPECT_EQ(cause_of_drop(sent_to_device(query(), "wg0"), "", "wg_xmit"),
              allowed == "10.244.2.0/24" ? "kernel-drop" : "tunnel-no-peer");
  }
}

TEST_F(Roots, IpsecDropAndMissingState) {
  node.with_ipsec_policy({.direction = IpsecPolicy::Direction::out,
                          .src = prefix("10.244.1.0/24"),
                          .dst = prefix("10.244.2.0/24"),
                          .demands = {{ip("192.0.2.12"), 50}}});
  EXPECT_EQ(cause_of_drop(routed(query()), "", "ip_forward"), "kernel-drop");
  EXPECT_EQ(cause_of_drop(routed(query()), "XFRM_POLICY"), "tunnel-no-peer");
  node.with_ipsec_state({ip("192.0.2.12"), 50});
  EXPECT_EQ(cause_of_drop(routed(query()), "XFRM_POLICY"), "ipsec-drop");
}

TEST_F(Roots, DuplicateAddress) {
  constexpr NetnsId kTwin = 4;
  node.with_pod(translated.dst.address, {kServerPod, kServerVeth}).with_listener({endpoint("0.0.0.0:53")});
  for (const std::string expected : {"no-listener", "duplicate-address"}) {
    PacketEvent refused = query_on_node(++id);
    drop(refused, kServerPod, "NO_SOCKET");
    EXPECT_EQ(cause(), expected);
    node.with_twin(translated.dst.address, {kTwin, kDevice});
  }
}

TEST_F(Roots, AddressOverlap) {
  const Endpoint resolver = endpoint("172.17.9.9:53");
  add_device({.name = "docker0", .kind = "bridge"});
  node.with_route({.prefix = prefix("172.17.0.0/16"), .table = kMainTable, .next_hops = {{kDevice}}});
  for (const bool of_node : {false, true}) {
    node.with_resolver(resolver.address, {.of_node = of_node});
    EXPECT_EQ(cause_of_drop(sent_to_device(arrival(resolver), "docker0"), ""),
              of_node ? "address-overlap" : "link-down");
  }
}

TEST_F(Roots, ServiceBypassed) {
  node.with_pod_link(kClientPod,
                     {.ifindex = 2, .name = "net1", .kind = "macvlan", .up = true, .carrier = true});
  for (const std::string expected : {"lost-outside", "service-bypassed"}) {
    PacketEvent leaving = packet(asked, Leg::request, dns_query(++id));
    step(leaving, Step::send, kClientPod);
    step(leaving, Step::transmit, kClientPod, 2);
    step(leaving, Step::transmit, kNode, kUplink);
    EXPECT_EQ(cause(), expected);
    node.with_service(asked.dst.address, remote);
  }
}

TEST_F(Roots, WrongNameserver) {
  const Endpoint stub = endpoint("127.0.0.53:53");
  node.with_pod_name(kClientPod, "shop/cart").with_cluster_dns({{asked.dst.address}, "cluster.local"});
  for (const bool of_node : {false, true}) {
    node.with_resolver(stub.address, {.of_client = true, .of_node = of_node});
    EXPECT_EQ(cause_of_refusal_in_pod(stub, stub), of_node ? "wrong-nameserver" : "no-listener");
  }
  node.with_resolver(asked.dst.address, {.of_client = true});
  EXPECT_EQ(cause_of_refusal_in_pod(stub, stub), "no-listener");
}

TEST_F(Roots, BridgeDrop) {
  add_device({.name = "cni0", .kind = "bridge", .carrier = true});
  node.with_pod(translated.dst.address, {kServerPod, kServerVeth});
  node.with_link({.ifindex = kClientVeth,
                  .name = "cali1",
                  .master = kDevice,
                  .up = true,
                  .carrier = true,
                  .isolated = true});
  for (const bool both : {false, true}) {
    node.with_link({.ifindex = kServerVeth,
                    .name = "veth2",
                    .master = kDevice,
                    .up = true,
                    .carrier = true,
                    .isolated = both});
    EXPECT_EQ(cause_of_drop(arrival(translated.dst), "", "br_forward"), both ? "bridge-drop" : "kernel-drop");
  }
}

TEST_F(Roots, OvsDrop) {
  node.with_link({.ifindex = kClientVeth, .name = "cali1", .master = kDevice, .up = true, .carrier = true});
  for (const std::string kind : {"bond", "openvswitch"}) {
    add_device({.name = "master", .kind = kind, .carrier = true});
    arrival(asked.dst);
    EXPECT_EQ(cause(), kind == "bond" ? "kernel-drop" : "ovs-drop");
  }
}

TEST_F(Roots, OnlyAProgramThatCanGiveTheVerdictIsBlamed) {
  const Program entry{"entry", 4};
  node.with_tc_program(entry);
  const auto explanation = [&] {
    cause_of_drop(query(), "TC_INGRESS");
    return latest.finding.value().explanation;
  };
  EXPECT_THAT(explanation(), testing::EndsWith("by entry (id 4), or a program called from there"));
  node.with_program_chain({{entry, 1}, {{"policy", 5}, 1 | 4}, {{"count", 6}, 1}});
  EXPECT_THAT(explanation(), testing::EndsWith("by policy (id 5), which entry (id 4) calls"));
  node.with_program_chain({{entry, 4}, {{"policy", 5}, 4}});
  EXPECT_THAT(explanation(), testing::EndsWith("by one of entry (id 4), policy (id 5)"));
}

TEST_F(Roots, MissingIpRule) {
  node.with_ip_rule({.priority = 0, .table = kLocalTable});
  EXPECT_EQ(cause_of_routing_error(ENETUNREACH), "missing-ip-rule");
  EXPECT_EQ(symptom(), "no-route");
  node.with_ip_rule({.priority = 32766, .table = kMainTable});
  EXPECT_EQ(cause_of_routing_error(ENETUNREACH), "no-route");
}

TEST_F(Roots, APodWithoutIpRulesIsOddOnlyIfMostOthersHaveThem) {
  node.with_ip_rule({.priority = 32766, .table = kMainTable}).with_route("10.244.2.0/24", "192.0.2.1");
  for (const char* other : {"10.244.1.6", "10.244.1.7", "10.244.1.8"})
    node.with_pod(ip(other), {kServerPod, kServerVeth});
  const auto give_rules = [&](const std::string& pod) {
    node.with_ip_rule({.priority = 512, .dst = prefix(pod + "/32"), .table = kMainTable})
        .with_ip_rule({.priority = 1536, .src = prefix(pod + "/32"), .table = 3});
  };
  give_rules("10.244.1.6");
  EXPECT_EQ(cause_of_leaving(query()), "lost-outside");
  give_rules("10.244.1.7");
  EXPECT_EQ(cause_of_leaving(query()), "missing-ip-rule");
  give_rules("10.244.1.5");
  EXPECT_EQ(cause_of_leaving(query()), "lost-outside");
}

TEST_F(Roots, Intercepted) {
  const Rule rule{.chain = "hostports", .number = 1};
  const auto translation = [&] {
    PacketEvent query = translated_to(endpoint("10.244.1.7:1053"));
    pipeline.on_rule_path(id, {.netns = kNode,
                               .table = {.name = "nat"},
                               .chains = {rule.chain},
                               .by_rule = true,
                               .rule_handle = 1});
    query.nat_path = id;
    step(query, Step::forward, kNode);
    return query;
  };
  const auto cause_of_translation = [&] {
    PacketEvent query = translation();
    drop(query, kServerPod, "NO_SOCKET");
    return cause();
  };
  // As a rule for the node's own addresses is, since the walk cannot tell which those are.
  RuleMatch match{.action = RuleMatch::Action::dnat, .table = {.name = "nat"}, .rule = rule};
  node.with_rule(rule).with_match(match);
  EXPECT_EQ(cause_of_translation(), "no-listener");
  match.certain = true;
  node.with_match(match);
  EXPECT_EQ(cause_of_translation(), "intercepted");
  EXPECT_EQ(symptom(), "no-listener");

  translated.dst = endpoint("10.244.1.7:1053");
  PacketEvent served = translation();
  step(served, Step::deliver, kServerPod);
  deliver_reply(id);
  EXPECT_EQ(cause(), "");
  EXPECT_EQ(cause_of_translation(), "no-listener");
}

}  // namespace
}  // namespace dnstrace
