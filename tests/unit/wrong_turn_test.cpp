#include "pipeline_fixture.h"

namespace dnstrace {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class WrongTurn : public PipelineFixture {
 protected:
  void SetUp() override { node.with_pod(asked.src.address).with_route("0.0.0.0/0", "192.0.2.1"); }

  void leave_for(std::string_view backend, Conntrack entry = Conntrack::none) {
    PacketEvent query = packet(asked, Leg::request, dns_query(++id_));
    step(query, Step::send, kClientPod);
    step(query, Step::receive, kNode, 5);
    query.hop.tuple.dst = {ip(backend), 53};
    query.hop.conntrack = entry;
    query.hop.device = ShortName::of("eth0");
    query.hop.via = ip("192.0.2.1");
    step(query, Step::forward, kNode);
    step(query, Step::transmit, kNode, kUplink);
  }

  void change(std::string_view object, bool routine, std::optional<Prefix> prefix = {}) {
    now += 1ms;
    pipeline.on_change(
        {.time = now, .earliest = now, .object = object, .routine = routine, .prefix = prefix});
  }

 private:
  uint16_t id_ = 100;
};

TEST_F(WrongTurn, ARouteThatArrivesBeforeTheVerdictDoesNotHideThatItWasMissing) {
  leave_for("10.244.2.9");
  node.with_route("10.244.2.0/24", "192.0.2.12", kBirdProtocol);
  EXPECT_THAT(verdicts(), ElementsAre("left-node missing-pod-route"));
}

TEST_F(WrongTurn, ABackendOnTheNodesNetworkIsNoPod) {
  node.with_route("10.244.3.0/24", "192.0.2.13", kBirdProtocol);
  leave_for("192.0.7.7");
  EXPECT_THAT(verdicts(), ElementsAre("left-node lost-outside"));
}

TEST_F(WrongTurn, AnAddressAsNearToTheNodeAsToItsPodsIsNoPod) {
  node.with_route("10.244.3.0/24", "192.0.2.13", kBirdProtocol);
  node.with_link({.ifindex = kUplink,
                  .name = "eth0",
                  .up = true,
                  .carrier = true,
                  .addresses = {prefix("10.0.0.11/24")}});
  leave_for("10.1.0.53");
  EXPECT_THAT(verdicts(), ElementsAre("left-node lost-outside"));
}

TEST_F(WrongTurn, ARefusalFromTheBackendShowsThatTheWayWorks) {
  node.with_route("10.244.3.0/24", "192.0.2.13", kBirdProtocol);
  leave_for("10.244.2.9");
  pipeline.on_icmp({.hop = {.time = now,
                            .step = Step::receive,
                            .netns = kNode,
                            .tuple = {asked.src, endpoint("10.244.2.9:53")}},
                    .first_sight = true,
                    .icmp = {3, 13},
                    .sender = ip("10.244.2.9")});
  EXPECT_THAT(verdicts(), ElementsAre("left-node rejected-outside"));
}

TEST_F(WrongTurn, AnUntranslatedAddressIsAServiceOnlyWithEvidence) {
  leave_for("10.96.0.10");
  wait(10s);
  node.with_resolver(asked.dst.address, {.of_cluster = true});
  leave_for("10.96.0.10");
  EXPECT_THAT(verdicts(), ElementsAre("left-node lost-outside", "left-node no-service-rule"));
}

TEST_F(WrongTurn, AnEntryIsStaleOnlyAgainstRulesThatWereReadInFull) {
  for (const bool current : {false, true}) {
    node.with_current_rules(current);
    leave_for("10.244.2.9", Conntrack::established);
    wait(10s);
  }
  EXPECT_THAT(verdicts(), ElementsAre("left-node lost-outside", "left-node stale-conntrack"));
}

TEST_F(WrongTurn, OnlyChangesThatMayMatterStandBehindAFailure) {
  change("address", false);
  wait(6s);
  change("link", true);
  change("ruleset", true);
  change("route", false, Prefix::parse("10.7.0.0/16"));
  change("route", false, Prefix::parse("10.244.2.0/24"));
  leave_for("10.244.2.9");
  change("link", false);
  ASSERT_THAT(verdicts(), ElementsAre("left-node lost-outside"));
  EXPECT_THAT(exchanges[0].caused_by, ElementsAre(5));
}

TEST_F(WrongTurn, RecoveryIsAnnouncedOnlyAfterAChange) {
  for (const bool changed : {false, true}) {
    EXPECT_THAT(recoveries, IsEmpty());
    leave_for("10.244.2.9");
    wait(6s);
    if (changed) change("link", false);
    deliver_query();
    deliver_reply();
    wait(6s);
  }
  EXPECT_EQ(recoveries.size(), 1);
}

}  // namespace
}  // namespace dnstrace
