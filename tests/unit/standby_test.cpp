#include "output/path_text.h"
#include "pipeline_fixture.h"
#include "relate/incidents.h"
#include "session/wakefulness.h"

namespace dnstrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Standby : public PipelineFixture {
 protected:
  Standby() { pipeline.on_path_hooked(false, Time::min()); }

  // As the kernel hands it over, some time after it was sent.
  PairedQuery sent(Duration ago = 0s) {
    return {.packet = 1000,
            .request = {{.time = now - ago, .netns = kClientPod, .tuple = asked, .packet = 1000}},
            .question = question_};
  }

  void drop_first_try(std::string_view reason, std::string_view function, bool other_host = false) {
    pipeline.on_paired_query(sent());
    PacketEvent event = packet(translated, Leg::request, {});
    event.packet = 1000;
    event.hop.notes = other_host ? static_cast<uint8_t>(Note::other_host) : 0;
    drop(event, kNode, reason, function);
  }

  void drop_twin_of_first_try() {
    pipeline.on_paired_query(sent());
    PacketEvent event = packet(translated, Leg::request, {});
    event.packet = 1000;
    event.hop.has_twin = true;
    drop(event, kNode, "QDISC_DROP", "__dev_queue_xmit");
  }

  void wake() {
    wait(1s);
    pipeline.on_path_hooked(true, now);
    wait(4s);
  }

  void change_rules(std::string detail) {
    now += 1ms;
    pipeline.on_change({.time = now, .earliest = now, .object = "ruleset", .detail = std::move(detail)});
  }

  std::vector<std::string> late_verdicts() {
    wait(5s);
    return verdicts();
  }

 private:
  std::vector<uint8_t> question_ = dns_query(1, "web.shop");
};

TEST_F(Standby, AQueryThatNothingMoreIsSeenOfIsLostAndNoPlaceIsBlamed) {
  pipeline.on_paired_query(sent(1s));
  EXPECT_TRUE(pipeline.has_overdue(now - 900ms));
  EXPECT_THAT(late_verdicts(), ElementsAre("lost no-answer"));
  EXPECT_EQ(exchanges.at(0).finding.value_or(Finding()).confidence, Confidence::observed);
}

TEST_F(Standby, AMissingAnswerIsOnlyInferredIfItsHookMayBeSkipped) {
  pipeline.on_coverage({.may_skip_deliveries = true});
  pipeline.on_paired_query(sent(1s));
  EXPECT_THAT(late_verdicts(), ElementsAre("lost no-answer"));
  EXPECT_EQ(exchanges.at(0).finding.value_or(Finding()).confidence, Confidence::inferred);
}

TEST_F(Standby, AnAnswerIsNotCalledLostIfItsClientsSocketIsOutOfSight) {
  pipeline.on_path_hooked(true, now);
  PacketEvent query = packet(translated, Leg::request, dns_query(1, "web.shop"));
  step(query, Step::receive, kNode, kClientVeth);
  step(query, Step::deliver, kServerPod);
  PacketEvent reply = packet(translated.reversed(), Leg::reply, dns_reply(1, 0, "web.shop"));
  step(reply, Step::send, kServerPod);
  step(reply, Step::transmit, kNode, kClientVeth);
  wait(1s);
  pipeline.on_path_hooked(false, now);
  EXPECT_THAT(late_verdicts(), ElementsAre("unknown"));
}

TEST_F(Standby, AQueryThatIsHandedOverTwiceIsOneExchange) {
  PairedQuery query = sent(1500ms);
  pipeline.on_paired_query(query);
  query.reply = {{.time = now,
                  .step = Step::deliver,
                  .leg = Leg::reply,
                  .netns = kClientPod,
                  .tuple = asked.reversed(),
                  .packet = 1001}};
  pipeline.on_paired_query(query);
  EXPECT_THAT(late_verdicts(), ElementsAre("answered slow-answer"));
  pipeline.on_paired_query(query);
  EXPECT_EQ(late_verdicts().size(), 1U);
}

TEST_F(Standby, AFloodedCopysDropIsNotTheQuerys) {
  drop_first_try("OTHERHOST", "ip_rcv_core", true);
  EXPECT_THAT(late_verdicts(), ElementsAre("lost no-answer"));
}

TEST_F(Standby, ADropWhileACopyExistsIsOnlyInferred) {
  drop_twin_of_first_try();
  wake();
  wait(5s);
  ASSERT_THAT(late_verdicts(), ElementsAre("dropped kernel-drop"));
  const Finding finding = exchanges[0].finding.value_or(Finding());
  EXPECT_EQ(finding.confidence, Confidence::inferred);
  EXPECT_THAT(finding.explanation, HasSubstr("another copy"));
}

TEST_F(Standby, ADropWhileACopyExistsIsShownByARetryBeforeTheTimeout) {
  drop_twin_of_first_try();
  wait(1s);
  pipeline.on_path_hooked(true, now);
  wait(1500ms);
  PacketEvent retry = query_on_node(2);
  retry.hop.has_twin = true;
  drop(retry, kNode, "QDISC_DROP", "__dev_queue_xmit");
  for (int second = 0; second < 15; second++) wait(1s);
  EXPECT_THAT(verdicts(), ElementsAre("dropped queue-drop", "dropped queue-drop"));
}

TEST_F(Standby, ATranslatedCopysDropIsNotASecondQuery) {
  PacketEvent query = packet(asked, Leg::request, dns_query(1, "web.shop"));
  step(query, Step::send, kClientPod);
  PacketEvent copy = packet(translated, Leg::request, dns_query(1, "web.shop"));
  copy.hop.has_twin = true;
  copy.hop.notes = static_cast<uint8_t>(Note::came_in);
  drop(copy, kNode, "QDISC_DROP", "__dev_queue_xmit");
  PacketEvent reply = packet(asked.reversed(), Leg::reply, dns_reply(1, 0, "web.shop"));
  step(reply, Step::deliver, kClientPod);
  wait(10s);
  EXPECT_THAT(late_verdicts(), ElementsAre("answered"));
}

TEST_F(Standby, ARetryThatLeavesTheNodeShowsThatOnlyACopyWasDropped) {
  drop_twin_of_first_try();
  wake();
  PacketEvent retry = query_on_node(2);
  step(retry, Step::transmit, kNode, kUplink);
  for (int second = 0; second < 15; second++) wait(1s);
  EXPECT_THAT(verdicts(), ElementsAre("left-node lost-outside", "left-node lost-outside"));
}

TEST_F(Standby, AFirstTryTakesTheVerdictOfARetryThatEndsAlike) {
  drop_first_try("QDISC_DROP", "__dev_queue_xmit");
  wake();
  PacketEvent retry = query_on_node(2);
  drop(retry, kNode, "QDISC_DROP", "__dev_queue_xmit");
  ASSERT_THAT(late_verdicts(), ElementsAre("dropped queue-drop", "dropped queue-drop"));
  const Finding first = exchanges[1].finding.value_or(Finding());
  EXPECT_EQ(first.confidence, Confidence::inferred);
  EXPECT_THAT(first.explanation, HasSubstr("a later try"));
  EXPECT_THAT(exchanges[1].caused_by, ElementsAre(exchanges[0].id));
}

TEST_F(Standby, ADropThatCouldBeACopysIsShownByARetryBeforeTheTimeout) {
  drop_first_try("", "br_forward");
  wait(1s);
  pipeline.on_path_hooked(true, now);
  wait(1500ms);
  PacketEvent retry = query_on_node(2);
  drop(retry, kNode, "", "br_forward");
  for (int second = 0; second < 15; second++) wait(1s);
  ASSERT_EQ(exchanges.size(), 2U);
  EXPECT_EQ(exchanges[1].outcome, Outcome::dropped);
  EXPECT_EQ(exchanges[1].cause(), exchanges[0].cause());
}

TEST_F(Standby, AQueryForAnotherNameIsNoRetry) {
  drop_first_try("QDISC_DROP", "__dev_queue_xmit");
  wake();
  PacketEvent other = packet(asked, Leg::request, dns_query(2, "other.shop"));
  step(other, Step::send, kClientPod);
  other.hop.tuple = translated;
  drop(other, kNode, "QDISC_DROP", "__dev_queue_xmit");
  wait(5s);
  EXPECT_THAT(late_verdicts(), ElementsAre("dropped queue-drop", "dropped kernel-drop"));
}

TEST_F(Standby, AFirstTryKeepsItsOwnVerdictIfTheRetryEndsElsewhere) {
  drop_first_try("NETFILTER_DROP", "nft_do_chain");
  wake();
  PacketEvent retry = query_on_node(2);
  drop(retry, kNode, "QDISC_DROP", "__dev_queue_xmit");
  EXPECT_THAT(late_verdicts(), ElementsAre("dropped queue-drop", "dropped kernel-drop"));
}

TEST_F(Standby, AFirstTryIsNotBlamedOnWhatChangedAfterIt) {
  drop_first_try("QDISC_DROP", "__dev_queue_xmit");
  wake();
  pipeline.on_change({.time = now, .earliest = now, .object = "link", .action = "changed"});
  PacketEvent retry = query_on_node(2);
  drop(retry, kNode, "QDISC_DROP", "__dev_queue_xmit");
  ASSERT_THAT(late_verdicts(), ElementsAre("dropped queue-drop", "dropped kernel-drop"));
  EXPECT_EQ(exchanges[0].changes.size(), 1U);
  EXPECT_THAT(exchanges[1].changes, testing::IsEmpty());
}

TEST_F(Standby, ACommitOfRulesAloneLeavesAFirstTryItsRetrysVerdictAndIsNotSaidToHaveBegunIt) {
  change_rules("the fault");
  drop_first_try("NETFILTER_DROP", "nft_do_chain");
  wake();
  change_rules("an unrelated one");
  PacketEvent retry = query_on_node(2);
  drop(retry, kNode, "NETFILTER_DROP", "nft_do_chain");
  ASSERT_EQ(late_verdicts().size(), 2U);
  const Finding first = exchanges[1].finding.value_or(Finding());
  EXPECT_EQ(first.confidence, Confidence::inferred);
  EXPECT_THAT(first.explanation, HasSubstr("some rules changed between the two"));
  Incidents incidents(5s);
  for (Exchange& each : exchanges) incidents.add_failure(each, true);
  ASSERT_EQ(incidents.all().size(), 1U);
  EXPECT_THAT(incidents.all()[0]->began_after, ElementsAre(testing::Field(&NodeChange::detail, "the fault")));
}

TEST_F(Standby, AFailureThatIsHeldEndsWithTheFirstAnswerAfterIt) {
  drop_first_try("NETFILTER_DROP", "nft_do_chain");
  wake();
  for (const char* change : {"the mending", "an unrelated one"}) {
    change_rules(change);
    deliver_query(2);
    deliver_reply(2);
    wait(1s);
  }
  wait(10s);
  deliver_query(3);
  deliver_reply(3);
  ASSERT_THAT(late_verdicts(), ElementsAre("answered", "answered", "dropped kernel-drop", "answered"));
  EXPECT_THAT(exchanges[2].answered_since, ElementsAre(exchanges[0].start));
  ASSERT_EQ(recoveries.size(), 1U);
  EXPECT_EQ(recoveries[0].changes.at(0).detail, "the mending");
}

TEST_F(Standby, FailuresThatAreHeldOneAfterAnotherRecoverOnce) {
  drop_first_try("NETFILTER_DROP", "nft_do_chain");
  wait(5s);
  PacketEvent retry = query_on_node(2);
  drop(retry, kNode, "NETFILTER_DROP", "nft_do_chain");
  change_rules("the mending");
  deliver_query(3);
  deliver_reply(3);
  for (int second = 0; second < 20; second++) wait(1s);
  ASSERT_EQ(recoveries.size(), 1U);
  EXPECT_EQ(recoveries[0].failures, 2U);
}

TEST_F(Standby, ATranslationIsNotPutWhereItWasOnlyNoticed) {
  drop_first_try("NETFILTER_DROP", "nft_do_chain");
  ASSERT_THAT(late_verdicts(), ElementsAre("dropped kernel-drop"));
  const PathLine line = describe_path(exchanges[0], false).at(1);
  EXPECT_THAT(line.words, HasSubstr("DNAT to"));
  EXPECT_EQ(line.place, "on the way");
}

TEST_F(Standby, AFirstTryJoinsTheIncidentOfARetryThatComesTooLateToExplainIt) {
  drop_first_try("QDISC_DROP", "__dev_queue_xmit");
  wake();
  wait(20s);
  PacketEvent retry = query_on_node(2);
  drop(retry, kNode, "QDISC_DROP", "__dev_queue_xmit");
  ASSERT_THAT(late_verdicts(), ElementsAre("dropped kernel-drop", "dropped queue-drop"));
  Incidents incidents(5s);
  for (Exchange& each : exchanges) incidents.add_failure(each, true);
  ASSERT_EQ(incidents.all().size(), 1U);
  EXPECT_EQ(incidents.all()[0]->root.cause(), "queue-drop");
  EXPECT_EQ(incidents.all()[0]->exchanges, 2U);
}

TEST(Wakefulness, ATrickleOfFailuresEndsUpKeepingItAwake) {
  Wakefulness wakefulness(30s);
  Time now{1h};
  int wakings = 0;
  for (; now < Time(25h); now += 5min) {
    wakings += wakefulness.wants_awake(now) ? 0 : 1;
    wakefulness.note_trouble(now);
  }
  EXPECT_EQ(wakings, 5);
  wakefulness.note_trouble(now += 1h);
  EXPECT_TRUE(wakefulness.wants_awake(now + 29s));
  EXPECT_FALSE(wakefulness.wants_awake(now + 30s));
}

TEST(Wakefulness, TheStayBeginsOnceTheHooksAreAttached) {
  Wakefulness wakefulness(3s);
  wakefulness.note_trouble(Time(1h));
  wakefulness.note_waking(Time(1h + 4s));
  EXPECT_TRUE(wakefulness.wants_awake(Time(1h + 6s)));
  EXPECT_EQ(wakefulness.stay(), 3s);
}

}  // namespace
}  // namespace dnstrace
