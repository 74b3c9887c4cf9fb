// Causes in routes, neighbours and the way out of the node. Each test has a hit and a near miss.
#include "cause_fixture.h"

namespace dnstrace {
namespace {

TEST_F(Causes, BlackholeRoute) {
  EXPECT_EQ(cause_of_routing_error(EINVAL), "kernel-drop");
  node.with_blackhole("10.244.2.0/24");
  EXPECT_EQ(cause_of_routing_error(EINVAL), "blackhole-route");
}

TEST_F(Causes, NoRoute) {
  EXPECT_EQ(cause_of_routing_error(ENETUNREACH), "no-route");
  EXPECT_EQ(cause_of_routing_error(EADDRNOTAVAIL), "kernel-drop");
}

TEST_F(Causes, PolicyRoute) {
  node.with_blackhole("0.0.0.0/0", 200)
      .with_ip_rule({.priority = 90, .mark = 1, .mark_mask = 1, .table = 200});
  EXPECT_EQ(cause_of_routing_error(EINVAL), "kernel-drop");
  node.with_ip_rule({.priority = 100, .table = 200});
  EXPECT_EQ(cause_of_routing_error(EINVAL), "policy-route");
}

TEST_F(Causes, MissingPodRoute) {
  EXPECT_EQ(cause_of_leaving(query()), "lost-outside");
  node.with_link({.ifindex = 8, .name = "flannel.1", .kind = "vxlan", .up = true, .carrier = true});
  EXPECT_EQ(cause_of_leaving(query()), "missing-pod-route");
}

TEST_F(Causes, ForwardingOff) {
  for (const int forwarding : {0, 1}) {
    node.with_sysctl("net/ipv4/conf/cali1/forwarding", forwarding);
    EXPECT_EQ(cause_of_routing_error(EHOSTUNREACH), forwarding == 0 ? "forwarding-off" : "kernel-drop");
  }
}

TEST_F(Causes, RpFilter) {
  EXPECT_EQ(cause_of_drop(query(), "IP_RPFILTER"), "rp-filter");
  for (const int strict : {0, 1}) {
    node.with_sysctl("net/ipv4/conf/all/rp_filter", strict);
    EXPECT_EQ(cause_of_drop(query(), "", "ip_rcv_finish_core"), strict == 1 ? "rp-filter" : "kernel-drop");
  }
  EXPECT_EQ(latest.finding->confidence, Confidence::inferred);
}

TEST_F(Causes, NeighbourFailed) {
  for (const std::string_view reason : {"NEIGH_FAILED", "QDISC_DROP"}) {
    PacketEvent held = routed(query());
    step(held, Step::neighbour, kNode, kUplink);
    EXPECT_EQ(cause_of_drop(held, reason), reason == "NEIGH_FAILED" ? "neighbour-failed" : "queue-drop");
  }
}

TEST_F(Causes, NeighbourTableFull) {
  for (const uint64_t overflows : {0, 3}) {
    node.with_neighbour_table({.overflows = overflows});
    EXPECT_EQ(cause_of_drop(routed(query()), "", "ip_finish_output2"),
              overflows > 0 ? "neighbour-table-full" : "kernel-drop");
  }
}

TEST_F(Causes, WrongMac) {
  for (const std::string_view function : {"ip_rcv_core", "br_handle_frame"}) {
    PacketEvent frame = query();
    frame.hop.notes = static_cast<uint8_t>(Note::other_host);
    EXPECT_EQ(cause_of_drop(frame, "", function), function == "ip_rcv_core" ? "wrong-mac" : "kernel-drop");
  }
}

TEST_F(Causes, LostOutside) {
  EXPECT_EQ(cause_of_leaving(query()), "lost-outside");
  pipeline.on_coverage({.whole_path = false});
  EXPECT_EQ(cause_of_leaving(query()), "");
  EXPECT_EQ(latest.doubt, Doubt::hook_missing);
}

TEST_F(Causes, RejectedOutside) {
  for (const bool quotes_it : {true, false}) {
    send_out(query());
    pipeline.on_icmp(
        {.hop = {.time = now, .step = Step::receive, .netns = kNode, .tuple = {asked.src, remote}},
         .first_sight = true,
         .icmp = {3, 3},
         .sender = remote.address,
         .dns_id = quotes_it ? id : id + 1});
    EXPECT_EQ(cause(), quotes_it ? "rejected-outside" : "lost-outside");
  }
}

}  // namespace
}  // namespace dnstrace
