#include "output/json_printer.h"
#include "pipeline_fixture.h"
#include "replay/joined_verdict.h"

namespace dnstrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Udp = PipelineFixture;

TEST_F(Udp, JoinsQueryAndAnswerAcrossNat) {
  deliver_query();
  deliver_reply();
  ASSERT_THAT(verdicts(), ElementsAre("answered"));
  EXPECT_EQ(exchanges[0].target.endpoint, asked.dst);
  EXPECT_EQ(exchanges[0].backend.endpoint, translated.dst);
  EXPECT_EQ(exchanges[0].latency, 70us);
}

TEST_F(Udp, KeepsParallelQueriesOfOneSocketApart) {
  deliver_query(1);
  deliver_query(2);
  deliver_reply(2);
  ASSERT_THAT(verdicts(), ElementsAre("answered", "unanswered server-silent"));
  EXPECT_EQ(exchanges[1].dns.id, 1);
}

TEST_F(Udp, AnAnswerToAnotherQuestionIsNoAnswer) {
  deliver_query(1, "one");
  deliver_reply(1, 0, "two");
  EXPECT_THAT(verdicts(), ElementsAre("unanswered server-silent"));
}

TEST_F(Udp, NxdomainIsWellAndServfailIsNot) {
  for (const uint8_t rcode : {3, 2}) {
    deliver_query(rcode);
    deliver_reply(rcode, rcode);
  }
  EXPECT_THAT(verdicts(), ElementsAre("answered", "answered server-error"));
}

TEST_F(Udp, WhatCrossesAWireAfterAClashIsTheWinner) {
  const Tuple masqueraded{endpoint("192.0.2.11:40000"), asked.dst};
  for (const bool wins : {true, false}) {
    PacketEvent query =
        packet(wins ? asked : Tuple{endpoint("10.244.1.7:40000"), asked.dst}, Leg::request, dns_query(1));
    step(query, Step::send, wins ? kClientPod : kServerPod);
    query.hop.tuple = masqueraded;
    wins ? step(query, Step::transmit, kNode, kUplink) : drop(query, kNode, "NETFILTER_DROP");
  }
  constexpr NetnsId kRouter = 7;
  PacketEvent arrived = packet(masqueraded, Leg::request, dns_query(1));
  step(arrived, Step::receive, kRouter, 2);
  step(arrived, Step::deliver, kRouter);
  ASSERT_THAT(verdicts(), ElementsAre("dropped kernel-drop", "unanswered server-silent"));
  EXPECT_EQ(exchanges[1].client.netns, kClientPod);
}

TEST_F(Udp, AFloodedCopyMayShowTheTranslationFirst) {
  PacketEvent original = packet(asked, Leg::request, dns_query(1));
  step(original, Step::send, kClientPod);
  step(original, Step::receive, kNode, kClientVeth);
  PacketEvent copy = packet(translated, Leg::request, dns_query(1));
  step(copy, Step::transmit, kNode, kServerVeth);
  step(copy, Step::deliver, kServerPod);
  original.hop.tuple = translated;
  drop(original, kNode, "OTHERHOST");
  deliver_reply();
  EXPECT_THAT(verdicts(), ElementsAre("answered"));
}

TEST_F(Udp, ADroppedCopyDoesNotCountIfAnotherArrives) {
  PacketEvent original = query_on_node();
  drop(original, kNode, "OTHERHOST");
  PacketEvent copy = packet(translated, Leg::request, dns_query(1));
  step(copy, Step::receive, kServerPod, 2);
  step(copy, Step::deliver, kServerPod);
  deliver_reply();
  EXPECT_THAT(verdicts(), ElementsAre("answered"));
}

TEST_F(Udp, LostEventsTurnADropIntoUnknown) {
  query_on_node();
  pipeline.on_loss(now, 3);
  EXPECT_THAT(verdicts(), ElementsAre("unknown"));
  EXPECT_EQ(pipeline.lost_events(), 3);
}

TEST_F(Udp, LostEventsDoNotTaintLaterExchanges) {
  pipeline.on_loss(now, 3);
  deliver_query();
  EXPECT_THAT(verdicts(), ElementsAre("unanswered server-silent"));
}

TEST_F(Udp, ASkippedHookMakesAbsenceProveNothing) {
  query_on_node();
  pipeline.on_skipped_hook(HookRole::deliver, now - 1ms, now + 1ms);
  ASSERT_THAT(verdicts(), ElementsAre("unknown"));
  EXPECT_EQ(exchanges[0].doubt, Doubt::hook_skipped);
}

TEST_F(Udp, AProgramMayHaveRedirectedAnAnswerThatNoHookSawAgain) {
  for (const bool has_program : {false, true}) {
    if (has_program) node.with_tc_program({"from_netdev", 4});
    deliver_query();
    PacketEvent reply = packet(translated.reversed(), Leg::reply, dns_reply(1));
    step(reply, Step::send, kServerPod);
    step(reply, Step::receive, kNode, 2);
    wait(10s);
  }
  ASSERT_THAT(verdicts(), ElementsAre("dropped kernel-drop", "unknown"));
  EXPECT_EQ(exchanges[1].doubt, Doubt::hook_skipped);
}

TEST_F(Udp, ASkippedHookLeavesAloneWhatItCannotHaveTouched) {
  deliver_query(1);
  PacketEvent dropped = query_on_node(2);
  drop(dropped, kNode, "NOMEM");
  pipeline.on_skipped_hook(HookRole::drop, now - 1ms, now + 1ms);
  wait(1s);
  query_on_node(3);
  wait(1s);
  pipeline.on_skipped_hook(HookRole::deliver, now - 1ms, now);
  EXPECT_THAT(verdicts(), testing::UnorderedElementsAre("unanswered server-silent", "dropped kernel-drop",
                                                        "dropped kernel-drop"));
}

TEST_F(Udp, AnAnswerForAPodThatHasGoneIsAbandoned) {
  for (const bool has_gone : {false, true}) {
    deliver_query();
    if (has_gone) node.without_link(kClientVeth);
    PacketEvent reply = packet(translated.reversed(), Leg::reply, dns_reply(1));
    step(reply, Step::send, kServerPod);
    drop(reply, kNode, "NOMEM");
    wait(10s);
  }
  EXPECT_THAT(verdicts(), ElementsAre("dropped kernel-drop", "abandoned"));
}

TEST_F(Udp, APacketThatVanishesIsOnlyInferredToBeDropped) {
  query_on_node();
  ASSERT_THAT(verdicts(), ElementsAre("dropped kernel-drop"));
  EXPECT_EQ(exchanges[0].finding->confidence, Confidence::inferred);
}

TEST_F(Udp, AQueryThatLeavesIsLostOutside) {
  PacketEvent query = query_on_node();
  step(query, Step::transmit, kNode, kUplink);
  EXPECT_THAT(verdicts(), ElementsAre("left-node lost-outside"));
}

TEST_F(Udp, AnAnswerToAClosedClientIsAbandonedOnlyInGoodTime) {
  for (const uint16_t id : {1, 2}) {
    deliver_query(id);
    wait(id == 1 ? 500ms : 1500ms);
    PacketEvent reply = reply_in_pod(id);
    drop(reply, kClientPod, "NO_SOCKET");
  }
  EXPECT_THAT(verdicts(), ElementsAre("abandoned", "dropped slow-answer"));
}

TEST_F(Udp, TheEndOfTheTraceLeavesAnOpenQueryUnknown) {
  deliver_query();
  pipeline.finish(now);
  EXPECT_THAT(verdicts(), ElementsAre("unknown"));
}

TEST_F(Udp, ARetryWithTheSameIdGetsTheAnswer) {
  PacketEvent first = query_on_node();
  drop(first, kNode, "NOT_SPECIFIED");
  wait(1s);
  deliver_query();
  deliver_reply();
  ASSERT_THAT(verdicts(), ElementsAre("dropped kernel-drop", "answered"));
  EXPECT_EQ(exchanges[1].retry_of, exchanges[0].id);
}

TEST_F(Udp, AFailedConnectCountsOnlyTowardsAKnownResolver) {
  SocketEvent call{.action = SocketEvent::Action::connect_failed,
                   .time = now,
                   .netns = kClientPod,
                   .to_dns_port = true,
                   .tuple = asked,
                   .error = ENETUNREACH};
  pipeline.on_socket(call);
  EXPECT_THAT(verdicts(), ElementsAre());
  EXPECT_THAT(pipeline.advice(), ElementsAre(HasSubstr("10.96.0.10")));
  node.with_resolver(asked.dst.address, {.of_client = true});
  pipeline.on_socket(call);
  EXPECT_THAT(verdicts(), ElementsAre("not-sent no-route"));
}

TEST_F(Udp, ARoutingErrorIsNoBlackholeWithoutSuchARoute) {
  for (const uint16_t id : {1, 2}) {
    PacketEvent query = query_on_node(id);
    query.hop.route_error = EINVAL;
    drop(query, kNode, "NOT_SPECIFIED", "ip_error");
    wait(1s);
    node.with_blackhole("10.244.1.0/24");
  }
  EXPECT_THAT(verdicts(), ElementsAre("dropped kernel-drop", "dropped blackhole-route"));
}

TEST_F(Udp, SeveralClientsOfAStuckCacheInTheirOwnNamespaceAreNoLoop) {
  for (uint16_t id = 1; id <= 5; id++) {
    PacketEvent query = packet(asked, Leg::request, dns_query(id));
    query.process.pid = id;
    step(query, Step::send, kNode);
    step(query, Step::deliver, kNode);
  }
  EXPECT_THAT(verdicts(), testing::Each("unanswered server-silent"));
  EXPECT_EQ(exchanges.size(), 5);
}

TEST_F(Udp, ALoopIsKnownByTheProcesssNameWherePidsDiffer) {
  node.with_listener({translated.dst, "app", 5, false});
  deliver_query();
  PacketEvent again = packet({endpoint("10.244.1.9:5000"), translated.dst}, Leg::request, dns_query(2));
  step(again, Step::send, kServerPod);
  step(again, Step::deliver, kServerPod);
  EXPECT_THAT(verdicts(), testing::Contains("unanswered forwarding-loop"));
}

TEST(RulePaths, ThoseOfTheLastHalfMinuteAreKeptAndOldOnesGo) {
  RulePaths paths;
  for (RulePathId second = 1; second <= 1000; second++) {
    paths.add(second, {});
    paths.forget_old(Time(second * 1s));
    ASSERT_NE(paths.find(second > 30 ? second - 30 : 1), nullptr) << second;
  }
  EXPECT_EQ(paths.find(800), nullptr);
  paths.forget_old(Time(1h));
  paths.forget_old(Time(2h));
  EXPECT_NE(paths.find(1000), nullptr);
}

TEST_F(Udp, AQueryThatWaitedPackedIsAsOneThatDidNot) {
  for (size_t id = 0; id <= 2 * OpenQueries::kMostUnpacked; id++) deliver_query(id);
  deliver_reply(0);
  wait(10s);
  ASSERT_EQ(exchanges.size(), 2 * OpenQueries::kMostUnpacked + 1);
  EXPECT_EQ(exchanges[0].outcome, Outcome::answered);
  const auto words_for = [](Exchange exchange) {
    shift(exchange, Time() - exchange.start);
    exchange.id = 0;
    exchange.dns.id = 0;
    exchange.retry_of.reset();
    return JsonPrinter({}).exchange(exchange);
  };
  EXPECT_EQ(words_for(exchanges[1]), words_for(exchanges.back()));
}

TEST_F(Udp, ABurstOfDropsBetweenTwoTicksDoesNotReadTheRulesForEach) {
  for (size_t id = 0; id < 3 * OpenQueries::kMostUnpacked; id++) {
    PacketEvent query = query_on_node(id);
    drop(query, kNode, "NETFILTER_DROP");
  }
  EXPECT_GT(exchanges.size(), OpenQueries::kMostUnpacked);
  EXPECT_THAT(node.nat_walks, testing::AllOf(testing::Gt(0), testing::Lt(10)));
}

TEST_F(Udp, ABurstOfQueriesThatLeaveBetweenTwoTicksDoesNotReadTheRulesForEach) {
  for (size_t id = 0; id < 3 * OpenQueries::kMostUnpacked; id++) {
    PacketEvent query = query_on_node(id);
    step(query, Step::transmit, kNode, kUplink);
  }
  EXPECT_THAT(node.nat_walks, testing::AllOf(testing::Gt(0), testing::Lt(10)));
}

TEST_F(Udp, AnIcmpErrorWithoutAnIdLeavesTimeForTheAnswerInABurstToo) {
  deliver_query(0);
  pipeline.on_icmp({.hop = {.time = now, .step = Step::receive, .netns = kClientPod, .tuple = asked},
                    .first_sight = true});
  for (size_t id = 1; id <= 2 * OpenQueries::kMostUnpacked; id++) deliver_query(id);
  deliver_reply(0);
  EXPECT_EQ(verdicts().at(0), "answered");
}

TEST_F(Udp, APodThatWasMadeWhileTheQueryWasUnderWayHasItsName) {
  PacketEvent query = query_on_node();
  wait(50ms);
  node.with_pod_name(kServerPod, "kube-system/coredns", now);
  step(query, Step::deliver, kServerPod);
  ASSERT_THAT(verdicts(), ElementsAre("unanswered server-silent"));
  EXPECT_EQ(exchanges[0].backend.pod, "kube-system/coredns");
  EXPECT_EQ(exchanges[0].place_of(exchanges[0].where)->pod, "kube-system/coredns");
}

TEST_F(Udp, ACrowdOfQueriesWithOneIdIsLostOnlyIfNoneIsAnswered) {
  constexpr size_t kCount = OpenQueries::kMostAlike + 9;
  for (size_t i = 0; i < kCount; i++) deliver_query();
  EXPECT_THAT(verdicts(), testing::AllOf(testing::SizeIs(kCount), testing::Each("unanswered server-silent")));
  exchanges.clear();
  for (size_t i = 0; i < kCount; i++) deliver_query();
  for (size_t i = 0; i < kCount; i++) deliver_reply();
  EXPECT_THAT(verdicts(),
              testing::AllOf(testing::SizeIs(kCount), testing::Each(testing::AnyOf("answered", "unknown"))));
}

TEST_F(Udp, AFloodOfUnansweredQueriesIsBoundedAndSaidSo) {
  size_t count = 0;
  for (const std::string name(60, 'n'); exchanges.empty(); count++) {
    ASSERT_LT(count, OpenQueries::kMostPackedBytes / 256);
    deliver_query(count % 65536, name + std::to_string(count / 65536));
  }
  EXPECT_GT(count, 30000);
  EXPECT_EQ(exchanges[0].doubt, Doubt::too_many_open);
  EXPECT_THAT(pipeline.blind_spots(), ElementsAre(HasSubstr("too many were open")));
}

}  // namespace
}  // namespace dnstrace
