// Causes in rules, Services and conntrack. Each test has a hit and a near miss.
#include "cause_fixture.h"

namespace dnstrace {
namespace {

TEST_F(Causes, FirewallRule) {
  EXPECT_EQ(cause_of_rule(query(), {"FORWARD", 7, "audit"}), "firewall-rule");
  EXPECT_EQ(cause_of_rule(query(), {.chain = "FORWARD", .number = 7, .checks_reverse_path = true}),
            "rp-filter");
}

TEST_F(Causes, FirewallPolicy) {
  EXPECT_EQ(cause_of_rule(query(), {"FORWARD"}), "firewall-policy");
  pipeline.on_coverage({.nft_rules = false});
  EXPECT_EQ(cause_of_rule(query(), {"FORWARD"}), "kernel-drop");
}

TEST_F(Causes, NetworkPolicy) {
  for (const char* chain : {"cali-fw-cali1", "filter-cali-fw-cali1", "KUBE-POD-FW-X"}) {
    EXPECT_EQ(cause_of_rule(query(), {chain, 7}), "network-policy") << chain;
    EXPECT_THAT(latest.finding->explanation, testing::HasSubstr("the egress policy of pod 10.244.1.5"));
    // A cache's queries are untracked, and not invalid.
    EXPECT_EQ(cause_of_rule(query(), {chain, 7}, Conntrack::none), "network-policy") << chain;
    EXPECT_EQ(cause_of_rule(query(), {.chain = chain, .number = 7, .matches_invalid = true}, Conntrack::none),
              "conntrack-invalid")
        << chain;
  }
}

TEST_F(Causes, CniNotReady) {
  EXPECT_EQ(cause_of_rule(query(), {"cali-from-wl-dispatch", 7, "Unknown interface"}), "cni-not-ready");
  EXPECT_THAT(latest.finding->explanation, testing::StartsWith("Calico has not programmed interface cali1"));
  EXPECT_EQ(cause_of_rule(query(), {"KUBE-NWPLCY-TAIL", 7}), "cni-not-ready");
  EXPECT_EQ(cause_of_rule(query(), {"cali-from-endpoint-mark", 7, "Unknown interface"}), "firewall-rule");
}

TEST_F(Causes, NoEndpoints) {
  EXPECT_EQ(
      cause_of_rule(arrival(asked.dst), {"KUBE-SERVICES", 7, "kube-system/kube-dns:dns has no endpoints"}),
      "no-endpoints");
  EXPECT_THAT(latest.finding->explanation,
              testing::StartsWith("Service kube-system/kube-dns (10.96.0.10:53)"));
  EXPECT_EQ(cause_of_rule(arrival(asked.dst), {"KUBE-SERVICES", 7, "kube-system/kube-dns:dns is closed"}),
            "firewall-rule");
}

TEST_F(Causes, NoServiceRule) {
  EXPECT_EQ(cause_of_leaving(arrival(asked.dst)), "lost-outside");
  node.with_resolver(asked.dst.address, {.of_cluster = true});
  EXPECT_EQ(cause_of_leaving(arrival(asked.dst)), "no-service-rule");
}

TEST_F(Causes, StaleConntrack) {
  node.with_service(asked.dst.address, translated.dst);
  for (const Endpoint& backend : {remote, translated.dst}) {
    PacketEvent old = translated_to(backend);
    old.hop.conntrack = Conntrack::established;
    EXPECT_EQ(cause_of_leaving(old), backend == remote ? "stale-conntrack" : "lost-outside");
  }
}

TEST_F(Causes, StaleIpvs) {
  node.with_ipvs_service({Protocol::udp, asked.dst, {translated.dst}});
  EXPECT_EQ(cause_of_leaving(query()), "lost-outside");
  node.with_ipvs_flow({Protocol::udp, asked, remote, 1min});
  EXPECT_EQ(cause_of_leaving(query()), "stale-ipvs");
}

TEST_F(Causes, ConntrackFull) {
  PacketEvent refused = query();
  refused.hop.notes = static_cast<uint8_t>(Note::conntrack_full);
  EXPECT_EQ(cause_of_drop(refused, "NETFILTER_DROP", "nf_hook_slow"), "conntrack-full");
  node.with_sysctl("net/netfilter/nf_conntrack_count", 8).with_sysctl("net/netfilter/nf_conntrack_max", 8);
  EXPECT_EQ(cause_of_drop(query(), "NETFILTER_DROP", "nf_hook_slow"), "kernel-drop");
}

TEST_F(Causes, ConntrackRace) {
  for (const Note note : {Note::clash, Note::new_entry}) {
    PacketEvent second = routed(query());
    second.hop.notes = static_cast<uint8_t>(note);
    EXPECT_EQ(cause_of_drop(second, "NETFILTER_DROP", "nf_hook_slow"),
              note == Note::clash ? "conntrack-race" : "kernel-drop");
  }
}

TEST_F(Causes, NotMasqueraded) {
  const Endpoint upstream = endpoint("198.51.100.53:53");
  node.with_match({.action = RuleMatch::Action::snat,
                   .table = {.name = "nat"},
                   .chains = {"POSTROUTING", "KUBE-POSTROUTING"}});
  node.with_match(
      {.action = RuleMatch::Action::snat, .table = {.name = "kube-proxy"}, .chains = {"masquerading"}});
  EXPECT_EQ(cause_of_leaving(arrival(upstream)), "lost-outside");
  node.with_match({.action = RuleMatch::Action::snat, .table = {.name = "nat"}, .chains = {"POSTROUTING"}});
  EXPECT_EQ(cause_of_leaving(arrival(upstream)), "not-masqueraded");
}

TEST_F(Causes, ReplyNotTranslated) {
  deliver_query(1);
  PacketEvent reply = packet(translated.reversed(), Leg::reply, dns_reply(1));
  step(reply, Step::send, kServerPod);
  step(reply, Step::receive, kClientPod, 2);
  drop(reply, kClientPod, "NO_SOCKET");
  EXPECT_EQ(cause(), "reply-not-translated");
  deliver_query(2);
  PacketEvent late = reply_in_pod(2);
  drop(late, kClientPod, "NO_SOCKET");
  EXPECT_EQ(cause(), "");
}

TEST_F(Causes, HairpinOff) {
  node.with_link({.ifindex = 7, .name = "cni0", .kind = "bridge", .up = true, .carrier = true});
  for (const bool hairpin : {false, true}) {
    node.with_link({.ifindex = kClientVeth,
                    .name = "cali1",
                    .master = 7,
                    .up = true,
                    .carrier = true,
                    .hairpin = hairpin});
    EXPECT_EQ(cause_of_drop(translated_to({asked.src.address, 53}), "", "br_forward"),
              hairpin ? "kernel-drop" : "hairpin-off");
  }
}

}  // namespace
}  // namespace dnstrace
