// Causes in the server. Each test has a hit and a near miss.
#include "cause_fixture.h"

namespace dnstrace {
namespace {

TEST_F(Causes, NoListener) {
  for (const Tunnel tunnel : {Tunnel::none, Tunnel::vxlan}) {
    PacketEvent refused = query();
    refused.hop.tunnel = tunnel;
    EXPECT_EQ(cause_of_drop(refused, "NO_SOCKET"), tunnel == Tunnel::none ? "no-listener" : "kernel-drop");
  }
}

TEST_F(Causes, SocketFull) {
  for (const std::string_view reason : {"SOCKET_RCVBUFF", "QUEUE_PURGE"}) {
    PacketEvent queued = query();
    step(queued, Step::deliver, kNode);
    EXPECT_EQ(cause_of_drop(queued, reason), reason == "SOCKET_RCVBUFF" ? "socket-full" : "server-silent");
  }
}

TEST_F(Causes, ServerSilent) {
  deliver_query(1);
  EXPECT_EQ(cause(), "server-silent");
  deliver_query(2);
  pipeline.on_loss(now, 1);
  EXPECT_EQ(cause(), "");
}

TEST_F(Causes, ServerError) {
  for (const uint8_t rcode : {uint8_t{2}, kNameError}) {
    deliver_query(rcode);
    deliver_reply(rcode, rcode);
    EXPECT_EQ(cause(), rcode == kNameError ? "" : "server-error");
  }
}

TEST_F(Causes, SlowAnswer) {
  for (const Duration delay : {950ms, 1050ms}) {
    deliver_query(++id);
    wait(delay);
    deliver_reply(id);
    EXPECT_EQ(cause(), delay > 1s ? "slow-answer" : "");
  }
}

TEST_F(Causes, NameNotFound) {
  for (const bool must_exist : {true, false}) {
    const Attempt attempt{{.dns = {.rcode = kNameError}, .name_must_exist = must_exist},
                          Attempt::End::answered};
    EXPECT_EQ(cause_of_attempt(attempt, remote), must_exist ? "name-not-found" : "");
  }
}

TEST_F(Causes, ForwardingLoop) {
  node.with_listener({translated.dst, "coredns", 5});
  // The second sender is a sidecar in the server's pod.
  for (const auto& [sender, stall] : {std::pair(5, 0ms), {6, 0ms}, {5, 900ms}, {6, 900ms}}) {
    deliver_query(++id);
    wait(stall);
    PacketEvent again = packet({endpoint("10.244.1.9:5000"), translated.dst}, Leg::request, dns_query(++id));
    again.process.pid = sender;
    step(again, Step::send, kServerPod);
    step(again, Step::deliver, kServerPod);
    EXPECT_EQ(holds(verdicts(), "unanswered forwarding-loop"), sender == 5);
    for (const Exchange& each : exchanges) {
      const bool is_slow_loop = each.cause() == "forwarding-loop" && stall > 0s;
      EXPECT_EQ(each.finding.value_or(Finding()).confidence == Confidence::inferred, is_slow_loop);
    }
    exchanges.clear();
  }
}

TEST_F(Causes, AServerThatAsksItselfAgainAfterEachTimeoutIsNoLoop) {
  node.with_listener({translated.dst, "coredns", 5});
  for (int tries = 0; tries < 5; tries++) {
    PacketEvent check = packet({endpoint("10.244.1.9:5000"), translated.dst}, Leg::request, dns_query(++id));
    check.process.pid = 5;
    step(check, Step::send, kServerPod);
    step(check, Step::deliver, kServerPod);
    wait(1s);
  }
  EXPECT_THAT(verdicts(), testing::AllOf(testing::SizeIs(5), testing::Each("unanswered server-silent")));
}

}  // namespace
}  // namespace dnstrace
