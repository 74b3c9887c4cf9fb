// Causes in devices, their queues and their programs. Each test has a hit and a near miss.
#include "cause_fixture.h"

namespace dnstrace {
namespace {

TEST_F(Causes, LinkDown) {
  for (const bool carrier : {false, true}) {
    node.with_link({.ifindex = kUplink, .name = "eth0", .up = true, .carrier = carrier});
    EXPECT_EQ(cause_of_drop(routed(query()), "NOMEM"), carrier ? "kernel-drop" : "link-down");
  }
}

TEST_F(Causes, QueueDrop) {
  for (const std::string qdisc : {"fq_codel", "noqueue"}) {
    node.with_link({.ifindex = kUplink, .name = "eth0", .up = true, .carrier = true, .qdisc = qdisc});
    EXPECT_EQ(cause_of_drop(routed(query()), "", "__dev_xmit_skb"),
              qdisc == "noqueue" ? "kernel-drop" : "queue-drop");
  }
  EXPECT_EQ(cause_of_drop(query(), "CPU_BACKLOG"), "queue-drop");
}

TEST_F(Causes, TooBig) {
  for (const Icmp error : {Icmp{3, 4}, Icmp{11, 0}}) {
    PacketEvent large = routed(query());
    large.hop.rejection = error;
    step(large, Step::reject, kNode);
    EXPECT_EQ(cause_of_drop(large, "", "ip_forward"), error.type == 3 ? "too-big" : "kernel-drop");
  }
}

TEST_F(Causes, BadChecksum) {
  EXPECT_EQ(cause_of_drop(query(), "UDP_CSUM", "udp_queue_rcv_one_skb"), "bad-checksum");
  for (const int errors : {0, 1}) {
    node.with_counter("UdpInCsumErrors", errors);
    EXPECT_EQ(cause_of_drop(query(), "", "__udp4_lib_rcv"), errors > 0 ? "bad-checksum" : "kernel-drop");
  }
}

TEST_F(Causes, XdpIsBlamedForARewriteOnlyIfNothingElseCouldHaveMadeIt) {
  node.with_link(
      {.ifindex = kClientVeth, .name = "cali1", .up = true, .carrier = true, .xdp = Program{"nat", 4}});
  const auto explanation = [&](bool has_tc_hop) {
    PacketEvent rewritten = query();
    rewritten.hop.conntrack = Conntrack::none;
    if (has_tc_hop) step(rewritten, Step::tc_ingress, kNode, kClientVeth);
    EXPECT_EQ(cause_of_drop(routed(rewritten), "UDP_CSUM"), "bad-checksum");
    return latest.finding.value_or(Finding()).explanation;
  };
  EXPECT_TRUE(contains(explanation(true), "XDP program"));
  EXPECT_FALSE(contains(explanation(false), "XDP program"));
  node.with_tc_program({"filter", 5});
  EXPECT_FALSE(contains(explanation(true), "XDP program"));
}

TEST_F(Causes, XdpDrop) {
  EXPECT_EQ(cause_of_drop(query(), "", "veth_poll"), "kernel-drop");
  for (const std::string program : {"filter", "_agent"}) {
    node.with_link(
        {.ifindex = kClientVeth, .name = "cali1", .up = true, .carrier = true, .xdp = Program{program, 4}});
    EXPECT_EQ(cause_of_drop(query(), "", "veth_poll"), "xdp-drop");
    EXPECT_EQ(contains(latest.finding->explanation, "Mizar"), program == "_agent");
  }
}

TEST_F(Causes, TcDrop) {
  EXPECT_EQ(cause_of_drop(query(), "", "__netif_receive_skb_core"), "kernel-drop");
  node.with_tc_program({"filter", 4});
  EXPECT_EQ(cause_of_drop(query(), "", "__netif_receive_skb_core"), "tc-drop");
  EXPECT_EQ(cause_of_drop(query(), "UNHANDLED_PROTO", "__netif_receive_skb_core"), "kernel-drop");
}

TEST_F(Causes, KernelDrop) {
  EXPECT_EQ(cause_of_drop(query(), "NOMEM"), "kernel-drop");
  PacketEvent original = query_on_node();
  PacketEvent captured = packet(translated, Leg::request, dns_query(1));
  drop(captured, kNode, "", "packet_rcv");
  step(original, Step::transmit, kNode, kUplink);
  EXPECT_EQ(cause(), "lost-outside");
}

}  // namespace
}  // namespace dnstrace
