// A check that no hook saw is judged by the same causes, on a predicted path.
#include "cause_fixture.h"

namespace dnstrace {
namespace {

class Untraced : public Causes {
 protected:
  Untraced() { node.with_pod(translated.dst.address, {kServerPod, kServerVeth}); }

  void route_the_server() {
    node.with_link({.ifindex = kServerVeth, .name = "cali2", .up = true, .carrier = true})
        .with_route({.prefix = prefix("10.244.1.9/32"), .table = kMainTable, .next_hops = {{kServerVeth}}});
  }

  std::string cause_of_silence(const Endpoint& target) { return cause_of_attempt({}, target); }
  std::string cause_of_refusal(const Endpoint& target) {
    return cause_of_attempt({.end = Attempt::End::refused, .error = ECONNREFUSED}, target);
  }

  static RuleMatch dropping(const char* chain, bool certain) {
    return {.rule = {chain, 7}, .chains = {chain}, .certain = certain};
  }

  void TearDown() override {
    ASSERT_TRUE(latest.failed());
    EXPECT_EQ(latest.finding->confidence, Confidence::inferred);
    EXPECT_THAT(latest.hops, testing::IsEmpty());
  }
};

TEST_F(Untraced, WithNoFaultOnTheNodeTheServerOrTheWayToItIsLeft) {
  route_the_server();
  EXPECT_EQ(cause_of_silence(translated.dst), "server-silent");
  EXPECT_EQ(cause_of_refusal(remote), "rejected-outside");
  EXPECT_EQ(cause_of_silence(remote), "lost-outside");
  EXPECT_THAT(latest.finding->explanation, testing::HasSubstr("it was not traced"));
}

TEST_F(Untraced, ARuleIsBlamedOnlyIfItIsCertainToMatch) {
  node.with_match(dropping("FORWARD", false));
  EXPECT_EQ(cause_of_silence(remote), "kernel-drop");
  EXPECT_THAT(latest.finding->explanation, testing::HasSubstr("may drop it"));
  node.with_match(dropping("cali-fw-cali1", true));
  EXPECT_EQ(cause_of_refusal(remote), "kernel-drop");
  EXPECT_EQ(cause_of_silence(remote), "network-policy");
  EXPECT_THAT(latest.finding->explanation, testing::StartsWith("it was not traced"));
}

TEST_F(Untraced, RoutesSysctlsAndSocketsAreRead) {
  EXPECT_EQ(cause_of_silence(translated.dst), "missing-pod-route");
  node.with_blackhole("10.244.1.0/24");
  EXPECT_EQ(cause_of_silence(translated.dst), "blackhole-route");
  route_the_server();
  EXPECT_EQ(cause_of_refusal(translated.dst), "no-listener");
  node.with_sysctl("net/ipv4/conf/cali1/forwarding", 0);
  EXPECT_EQ(cause_of_silence(translated.dst), "forwarding-off");
}

TEST_F(Untraced, AServiceIsMissingOnlyFromANodeThatHasOthers) {
  node.with_resolver(asked.dst.address, {.of_cluster = true, .of_kubelet = true});
  EXPECT_EQ(cause_of_silence(asked.dst), "lost-outside");
  node.with_service(ip("10.96.0.1"), endpoint("192.0.2.2:6443"));
  EXPECT_EQ(cause_of_silence(asked.dst), "no-service-rule");
}

TEST_F(Untraced, AMissingServiceIsNamedWhateverRouteItsAddressHas) {
  node.with_resolver(asked.dst.address, {.of_cluster = true, .of_kubelet = true})
      .with_service(ip("10.96.0.1"), endpoint("192.0.2.2:6443"))
      .with_route("10.96.0.0/12", "192.0.2.9");
  EXPECT_EQ(cause_of_silence(asked.dst), "no-service-rule");
  node.with_blackhole("10.96.0.0/24");
  EXPECT_EQ(cause_of_silence(asked.dst), "no-service-rule");
  EXPECT_THAT(latest.finding->explanation, testing::StartsWith("it was not traced"));
}

TEST_F(Untraced, AnIpRuleThatSendsALocalPodsAddressAwayIsNamed) {
  node.with_ip_rule({.priority = 100, .table = 52})
      .with_route({.prefix = prefix("0.0.0.0/0"), .table = 52, .next_hops = {{kUplink, ip("192.0.2.1")}}});
  EXPECT_EQ(cause_of_silence(translated.dst), "policy-route");
}

TEST_F(Untraced, EvidenceHoldsNothingThatOnlyHooksCouldShow) {
  node.with_blackhole("10.244.2.0/24");
  EXPECT_EQ(cause_of_silence(remote), "blackhole-route");
  EXPECT_THAT(latest.finding->evidence, testing::SizeIs(1));
}

TEST_F(Untraced, AServiceWithoutEndpointsIsNamedInEachMode) {
  node.with_match({.action = RuleMatch::Action::reject,
                   .table = {.name = "kube-proxy"},
                   .rule = {"reject-chain", 7},
                   .chains = {"filter-forward", "service-endpoints-check", "reject-chain"},
                   .destination = asked.dst.address});
  EXPECT_EQ(cause_of_refusal(asked.dst), "no-endpoints");
  node.with_ipvs_service({Protocol::udp, asked.dst});
  EXPECT_EQ(cause_of_refusal(asked.dst), "no-endpoints");
  EXPECT_THAT(latest.finding->confirm, testing::StartsWith("ipvsadm"));
}

TEST_F(Untraced, BackendsThatWouldFailDifferentlyLeaveThePlaceUnknown) {
  route_the_server();
  node.with_service(asked.dst.address, translated.dst).with_service(asked.dst.address, remote);
  EXPECT_EQ(cause_of_silence(asked.dst), "kernel-drop");
  node.with_blackhole("10.244.2.0/24");
  EXPECT_EQ(cause_of_silence(asked.dst), "blackhole-route");
  EXPECT_THAT(latest.finding->explanation, testing::HasSubstr("one of 2 backends"));
}

TEST_F(Untraced, WhatNeedsHooksIsNeverGuessed) {
  node.with_match({.action = RuleMatch::Action::snat, .table = {.name = "nat"}, .chains = {"POSTROUTING"}});
  EXPECT_EQ(cause_of_silence(endpoint("198.51.100.53:53")), "lost-outside");
}

TEST_F(Untraced, AConnectionOrAReplyShowsThatThePathWorks) {
  node.with_match(dropping("FORWARD", true));
  EXPECT_EQ(cause_of_attempt({{.protocol = Protocol::tcp}, Attempt::End::closed}, remote), "server-silent");
  EXPECT_EQ(cause_of_attempt({.end = Attempt::End::garbled}, remote), "server-error");
}

}  // namespace
}  // namespace dnstrace
