#include "recording_fixture.h"

namespace dnstrace {
namespace {

using namespace recording;
using testing::ElementsAre;
using testing::HasSubstr;

// The two machines booted at different times, and b's wall clock is 7 s ahead as well.
constexpr Time kStartOfA{1h};
constexpr Time kStartOfB{9h};
constexpr Duration kLength = 60s;

class Joining : public RecordingFixture {
 protected:
  const Tuple wire{endpoint("10.244.1.5:40000"), endpoint("10.244.2.9:53")};
  Header a{.run = 1, .node = "a", .boot = "1", .wall_offset = 100h, .timeout = 5s, .dns_ports = {53}};
  Header b{.run = 2, .node = "b", .boot = "2", .wall_offset = 92h + 7s, .timeout = 5s, .dns_ports = {53}};
  std::vector<Exchange> on_a;
  std::vector<Exchange> on_b;
  Duration length_of_b = kLength;
  std::optional<Duration> loss_on_b;
  Address pod_of_b = wire.dst.address;

  static Exchange query(Time start, uint16_t dns_id, std::vector<Hop> hops) {
    return {.id = dns_id,
            .start = start,
            .end = start + 5s,
            .outcome = Outcome::answered,
            .dns = {DnsQuestion{"web", 1}, dns_id},
            .where = hops.back(),
            .hops = hops};
  }

  Exchange& sent(Duration when, uint16_t dns_id, bool answered, uint16_t ip_id = 0) {
    const Time time = kStartOfA + when;
    Exchange& own = on_a.emplace_back(
        query(time, dns_id, {{.time = time, .step = Step::transmit, .tuple = wire, .ip_id = ip_id}}));
    own.client = {wire.src, 2};
    if (!answered) {
      own.outcome = Outcome::left_node;
      own.finding = Finding{"lost-outside", Confidence::inferred, "it left"};
    }
    return own;
  }

  Exchange& came(Duration when, uint16_t dns_id, std::string_view cause = {}, uint16_t ip_id = 0) {
    const Time time = kStartOfB + when + 1ms;
    const Hop end = cause.empty() ? Hop{time + 1ms, Step::transmit, Leg::reply} : Hop{time + 1ms, Step::drop};
    Exchange& own = on_b.emplace_back(
        query(time, dns_id, {{.time = time, .step = Step::receive, .tuple = wire, .ip_id = ip_id}, end}));
    if (!cause.empty()) {
      own.outcome = Outcome::dropped;
      own.finding = Finding{cause};
    }
    return own;
  }

  void share_a_healthy_exchange() {
    sent(1s, 999, true);
    came(1s, 999);
  }

  void write(const Header& header, Time start, Duration length, const std::vector<Exchange>& exchanges) {
    const auto recorder = record(header, start);
    Progress progress{start, header.wall_offset};
    recorder->set_inventory({start, {header.node == "b" ? pod_of_b : wire.src.address}});
    for (Duration passed = 1s; passed <= length; passed += 1s) {
      progress.now = start + passed;
      if (header.node == "b" && passed == loss_on_b) progress.last_gap = progress.now;
      for (const Exchange& each : exchanges) {
        if (floor<std::chrono::seconds>(each.end) == floor<std::chrono::seconds>(progress.now))
          recorder->add(each);
      }
      recorder->flush(progress);
    }
    ASSERT_TRUE(recorder->finish(progress, {progress.now}));
  }

  // Each failure's cause and explanation, the same whichever file comes first.
  std::vector<std::string> verdicts() {
    write(a, kStartOfA, kLength, on_a);
    write(b, kStartOfB, length_of_b, on_b);
    const auto failures_in = [&](const std::vector<std::string>& names) {
      std::vector<std::string> found;
      for (const Exchange& each : play(names).exchanges) {
        if (each.finding)
          found.push_back(std::string(each.finding->cause) + ": " + each.finding->explanation);
      }
      return found;
    };
    EXPECT_EQ(failures_in({"a", "b"}), failures_in({"b", "a"}));
    return failures_in({"a", "b"});
  }
};

TEST_F(Joining, TwoTracersCannotShareAFile) {
  const auto first = record(a, kStartOfA);
  const auto second = PartWriter::open(folder / a.node, UINT64_MAX, b);
  ASSERT_FALSE(second);
  EXPECT_THAT(second.error().message, HasSubstr("another tracer"));
}

TEST_F(Joining, TheFarNodesCauseIsTakenThoughNatOnTheWayChangedTheSource) {
  sent(30s, 1, false, 77);
  came(30s, 1, "firewall-rule", 77).hops.front().tuple.src = endpoint("203.0.113.1:1234");
  EXPECT_THAT(verdicts(), ElementsAre(HasSubstr("firewall-rule: on b")));
  EXPECT_EQ(play({"a", "b"}).summary.exchanges(), 1);
}

TEST_F(Joining, TheAnswerThatEndsAnIncidentCountsThoughItIsJoinedBeforeTheFailure) {
  for (uint16_t second = 19; second < 24; second++) {
    const bool fails = second == 20;
    Exchange& own = sent(second * 1s, second, !fails, second);
    own.target = own.backend = {wire.dst};
    if (!fails) own.end = own.start + 3ms;
    Exchange& other = came(second * 1s, second, fails ? "firewall-rule" : "", second);
    other.client = {wire.src};
    other.backend = {wire.dst, 7};
    other.end = other.start + 1ms;
  }
  verdicts();
  for (const bool all : {false, true}) {
    const Summary summary = play({"a", "b"}, all).summary;
    EXPECT_EQ(summary.exchanges(), 5);
    ASSERT_EQ(summary.incidents.size(), 1U);
    EXPECT_EQ(summary.incidents[0].ended, kStartOfA + a.wall_offset + 21s);
  }
}

TEST_F(Joining, AnAnswerToAnotherNameDoesNotEndTheSilenceThatTheFarNodeShows) {
  for (const bool is_silence : {false, true}) {
    on_a.clear();
    on_b.clear();
    Exchange& own = sent(30s, 1, false, 77);
    own.target = own.backend = {wire.dst};
    own.answered_since = {own.start + 1s};
    came(30s, 1, is_silence ? "server-silent" : "firewall-rule", 77).outcome =
        is_silence ? Outcome::unanswered : Outcome::dropped;
    verdicts();
    EXPECT_EQ(play({"a", "b"}).summary.incidents.at(0).is_open(), is_silence);
  }
}

TEST_F(Joining, RetriesThatLookAlikeAreToldApartOnceTheClocksAreKnown) {
  a.failures_only = b.failures_only = true;
  share_a_healthy_exchange();
  sent(30s, 1, false);
  sent(32s, 1, false);
  came(32s, 1);
  EXPECT_THAT(verdicts(), ElementsAre(HasSubstr("left a on"), HasSubstr("b answered")));
}

TEST_F(Joining, WithoutThatNeitherRetryIsJudged) {
  sent(30s, 1, false);
  sent(32s, 1, false);
  came(32s, 1);
  const auto undecided = testing::StartsWith("lost-outside: it left; whether it reached b is not known");
  EXPECT_THAT(verdicts(), ElementsAre(undecided, undecided));
}

TEST_F(Joining, AbsenceWithUnknownClocksNeedsAMarginAndSaysSo) {
  sent(2s, 1, false);
  sent(30s, 2, false);
  EXPECT_THAT(verdicts(), ElementsAre(HasSubstr("does not cover"),
                                      HasSubstr("never reached b; the recordings share no exchange")));
}

TEST_F(Joining, AbsenceIsClaimedOnlyWhereTheRecordingWouldHaveShownIt) {
  share_a_healthy_exchange();
  sent(30s, 1, false);
  EXPECT_THAT(verdicts(), ElementsAre(testing::EndsWith("never reached b")));
  loss_on_b = 31s;
  EXPECT_THAT(verdicts(), ElementsAre(HasSubstr("missed events")));
  length_of_b = 29s;
  EXPECT_THAT(verdicts(), ElementsAre(HasSubstr("does not cover")));
  b.dns_ports = {5353};
  EXPECT_THAT(verdicts(), ElementsAre(HasSubstr("did not follow port 53")));
  b.filtered = true;
  EXPECT_THAT(verdicts(), ElementsAre(HasSubstr("made with filters")));
  pod_of_b = ip("10.244.3.9");
  EXPECT_THAT(verdicts(), ElementsAre("lost-outside: it left"));
}

TEST_F(Joining, AQueryThatCameLateIsNeitherAbsentNorALostReply) {
  share_a_healthy_exchange();
  for (uint16_t id = 10; id < 60; id++) {
    sent(id * 100ms, id, true);
    came(id * 100ms, id);
  }
  sent(30s, 1, false, 77);
  came(37s, 1, "", 77);
  EXPECT_THAT(
      verdicts(),
      ElementsAre("lost-outside: it left; it reached b, where it was answered, but perhaps too late"));
}

TEST_F(Joining, ALostServfailIsALossAndAServerError) {
  sent(30s, 1, false, 77);
  Exchange& answer = came(30s, 1, "", 77);
  answer.finding = Finding{"server-error"};
  answer.dns.rcode = 2;
  EXPECT_THAT(verdicts(),
              ElementsAre(HasSubstr("lost-between-nodes: b answered SERVFAIL"), HasSubstr("server-error")));
}

TEST_F(Joining, FailuresOnlyRecordingsCountEachQueryOnce) {
  a.failures_only = b.failures_only = true;
  for (uint16_t id = 1; id <= 40; id++) {
    sent(10s + id * 1ms, id, true);
    came(10s + id * 1ms, id);
  }
  EXPECT_THAT(verdicts(), testing::IsEmpty());
  EXPECT_EQ(play({"a", "b"}).summary.exchanges(), 40);
}

TEST_F(Joining, ANodeThatOnlyPassesItOnComesBeforeTheServers) {
  sent(30s, 1, false, 77);
  Exchange passed = came(30s, 1, "lost-outside", 77);
  passed.outcome = Outcome::left_node;
  passed.where =
      passed.hops.back() = {.time = passed.start + 1ms, .step = Step::transmit, .tuple = wire, .ip_id = 77};
  on_b.clear();
  came(30s, 1, "no-listener", 77);
  write({.run = 3, .node = "bouncer", .boot = "3", .wall_offset = 92h, .timeout = 5s}, kStartOfB, kLength,
        {passed});
  verdicts();
  const Played played = play({"a", "b", "bouncer"});
  ASSERT_EQ(played.exchanges.size(), 1);
  EXPECT_THAT(played.exchanges[0].nodes, ElementsAre("a", "bouncer", "b"));
  EXPECT_EQ(played.exchanges[0].finding->cause, "no-listener");

  on_b.clear();
  sent(1s, 2, true, 5);
  came(1s, 2, "", 5);
  verdicts();
  EXPECT_THAT(play({"a", "b", "bouncer"}).exchanges.back().finding->explanation,
              HasSubstr("left bouncer on"));
}

TEST_F(Joining, AWrongTurnOnTheClientsNodeStaysTheCause) {
  sent(30s, 1, false, 77).finding->cause = "not-masqueraded";
  came(30s, 1, "", 77);
  EXPECT_THAT(verdicts(), ElementsAre("not-masqueraded: it left"));
}

}  // namespace
}  // namespace dnstrace
