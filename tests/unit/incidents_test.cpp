#include "relate/incidents.h"

#include <gmock/gmock.h>

#include "output/check_text.h"
#include "output/html/html_printer.h"
#include "output/wrap.h"
#include "samples.h"

namespace dnstrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class IncidentsTest : public testing::Test {
 protected:
  Exchange query(std::string_view backend = "10.244.2.9:53", NetnsId client = 5) {
    now += 10ms;
    return {.id = ++last_id,
            .start = now,
            .end = now,
            .outcome = Outcome::answered,
            .client = {{ip("10.244.1.5"), static_cast<uint16_t>(last_id)}, client},
            .target = {endpoint("10.96.0.10:53")},
            .backend = {endpoint(backend)},
            .dns = {DnsQuestion{"web.shop", 1}}};
  }

  static Exchange failing(Exchange exchange, std::string_view cause, Evidence evidence = {}) {
    exchange.outcome = cause == "server-error"    ? Outcome::answered
                       : cause == "server-silent" ? Outcome::unanswered
                                                  : Outcome::dropped;
    exchange.finding =
        Finding{.cause = cause, .explanation = "the query was lost", .evidence = {std::move(evidence)}};
    return exchange;
  }

  Exchange by_rule(int64_t handle, const std::string& comment = "", NetnsId client = 5) {
    return failing(query("10.244.2.9:53", client), "firewall-rule",
                   {"rule", {{"chain", "FORWARD"}, {"handle", handle}, {"comment", comment}}});
  }

  Exchange after(const Exchange& root, std::string_view cause) {
    Exchange symptom = failing(query("10.244.1.9:53", 7), cause);
    symptom.caused_by = {root.id};
    return symptom;
  }

  RecordId add(Exchange failure, bool counts = true) {
    incidents.add_failure(failure, counts);
    return failure.incident;
  }
  void answer(const Exchange& exchange) { incidents.add_answer(Request::of(exchange)); }
  void change_rules() {
    now += 10ms;
    incidents.add({.id = ++last_id, .time = now, .earliest = now, .object = "ruleset", .action = "changed"});
  }

  // "CAUSE COUNT STATE" for each, that much later.
  std::vector<std::string> after_waiting(Duration duration = 0s) {
    incidents.take_news(now += duration, false);
    std::vector<std::string> all;
    for (const Incident* each : incidents.all())
      all.push_back(std::string(each->root.cause()) + " " + std::to_string(each->exchanges) +
                    (each->is_open() ? " open" : " ended"));
    return all;
  }

  Incidents incidents{2s};
  Time now{1000s};
  RecordId last_id = 0;
};

TEST_F(IncidentsTest, TwoRulesAreTwoUnlessOneIsTheOtherWrittenAnew) {
  EXPECT_EQ(add(by_rule(4, "audit")), add(by_rule(4, "audit", 6)));
  EXPECT_EQ(add(by_rule(5, "audit")), 2U);
  EXPECT_EQ(add(by_rule(6)), 3U);
  change_rules();
  EXPECT_EQ(add(by_rule(14, "audit")), 1U);
  EXPECT_EQ(add(by_rule(15, "audit")), 2U);
  EXPECT_EQ(add(by_rule(16)), 4U);
}

TEST_F(IncidentsTest, ItEndsOnlyWhenAVictimGetsWhatItFailedToGet) {
  add(by_rule(4));
  answer(query("10.244.1.9:53"));
  answer(query("10.244.2.9:53", 6));
  EXPECT_THAT(after_waiting(10s), ElementsAre("firewall-rule 1 open"));
  change_rules();
  const RecordId removal = last_id;
  answer(query());
  EXPECT_THAT(after_waiting(1s), ElementsAre("firewall-rule 1 open"));
  EXPECT_THAT(after_waiting(4s), ElementsAre("firewall-rule 1 ended"));
  EXPECT_EQ(incidents.all().at(0)->ended_after.at(0).id, removal);
  EXPECT_EQ(add(by_rule(4)), 2U);
}

TEST_F(IncidentsTest, TheChangeThatMendedItIsKeptForAsLongAsItIsOpen) {
  add(by_rule(4));
  change_rules();
  const RecordId removal = last_id;
  EXPECT_THAT(after_waiting(5min), ElementsAre("firewall-rule 1 open"));
  answer(query());
  EXPECT_THAT(after_waiting(1min), ElementsAre("firewall-rule 1 ended"));
  EXPECT_EQ(incidents.all().at(0)->ended_after.at(0).id, removal);
}

TEST_F(IncidentsTest, AnAnswerToAnotherNameDoesNotClearAServer) {
  add(failing(query(), "server-error"));
  Exchange other = query();
  other.dns.question = DnsQuestion{"db.shop", 1};
  answer(other);
  EXPECT_THAT(after_waiting(10s), ElementsAre("server-error 1 open"));
  EXPECT_THAT(after_waiting(5min), ElementsAre("server-error 1 ended"));
  EXPECT_EQ(incidents.all().at(0)->end, Incident::End::quiet);
}

TEST_F(IncidentsTest, AFailureFurtherOnShowsThatTheWayIsClear) {
  add(by_rule(4));
  add(failing(query(), "server-error"));
  EXPECT_THAT(after_waiting(10s), ElementsAre("firewall-rule 1 ended", "server-error 1 open"));
}

TEST_F(IncidentsTest, AFaultThatComesAndGoesIsOneIncidentAndDoesNotFlap) {
  size_t news = 0;
  for (int second = 0; second < 600; second++) {
    second % 20 == 0 ? void(add(by_rule(4))) : answer(query());
    news += incidents.take_news(now += 1s, false).size();
  }
  EXPECT_EQ(news, 3U);
  incidents.take_news(now, true);
  EXPECT_THAT(after_waiting(), ElementsAre("firewall-rule 30 open"));
}

TEST_F(IncidentsTest, AFailureThatIsJudgedLateDoesNotReopenIt) {
  const Exchange late = by_rule(4);
  add(by_rule(4));
  answer(query());
  after_waiting(5s);
  add(late);
  EXPECT_THAT(after_waiting(), ElementsAre("firewall-rule 2 ended"));
}

TEST_F(IncidentsTest, ARetryThatIsAnsweredBeforeTheVerdictEndsIt) {
  const Exchange lost = by_rule(4);
  const Exchange retry = query();
  answer(retry);
  answer(query());
  add(lost);
  EXPECT_THAT(after_waiting(5s), ElementsAre("firewall-rule 1 ended"));
  EXPECT_EQ(incidents.all().at(0)->ended, retry.start);
}

TEST_F(IncidentsTest, ARootThatIsCitedAgainOpensAgain) {
  const Exchange root = by_rule(4);
  add(root, false);
  add(after(root, "server-error"));
  answer(query("10.244.1.9:53", 7));
  EXPECT_THAT(after_waiting(5s), ElementsAre("firewall-rule 1 ended"));
  for (int i = 0; i < 3; i++) EXPECT_EQ(add(after(root, "server-error")), 1U);
  EXPECT_THAT(after_waiting(), ElementsAre("firewall-rule 4 open"));
}

TEST_F(IncidentsTest, WhatAFilterHidesDoesNotSpeakForWhatItKeeps) {
  add(failing(query(), "server-error"), false);
  add(failing(query(), "no-listener"));
  add(failing(query(), "server-silent"), false);
  EXPECT_THAT(after_waiting(), ElementsAre("no-listener 1 open"));
}

TEST_F(IncidentsTest, ARejectionExplainsSilenceOnlyWhileIcmpMayBeLimited) {
  add(failing(query(), "rejected-outside"));
  add(failing(query(), "lost-outside"));
  EXPECT_THAT(after_waiting(3s), ElementsAre("rejected-outside 2 open"));
  add(failing(query(), "lost-outside"));
  EXPECT_THAT(after_waiting(), ElementsAre("lost-outside 3 open"));
}

TEST_F(IncidentsTest, ARootThatAFilterHidesIsStillTheRoot) {
  const Exchange root = by_rule(4);
  EXPECT_EQ(add(root, false), 0U);
  EXPECT_THAT(after_waiting(), ElementsAre());
  add(after(root, "server-error"));
  // From the server's cache.
  add(failing(query("10.244.1.9:53", 8), "server-error"));
  EXPECT_THAT(after_waiting(), ElementsAre("firewall-rule 2 open"));
}

TEST_F(IncidentsTest, AHiddenRootInTheServerItselfSpeaksOnceItIsCited) {
  std::array order{0, 1, 2};
  int orders = 0;
  do {
    incidents = Incidents(2s);
    const Exchange loop = failing(query("10.244.1.9:53", 9), "forwarding-loop");
    const std::array failures{loop, after(loop, "server-error"),
                              failing(query("10.244.1.9:53", 8), "server-error")};
    // A root comes before what it caused.
    if (std::ranges::find(order, 0) > std::ranges::find(order, 1)) continue;
    for (const int each : order) add(failures.at(each), each != 0);
    EXPECT_THAT(after_waiting(), ElementsAre("forwarding-loop 2 open")) << testing::PrintToString(order);
    orders++;
  } while (std::ranges::next_permutation(order).found);
  EXPECT_EQ(orders, 3);
}

TEST_F(IncidentsTest, AHiddenRootSpeaksForAsLongAsItIsCited) {
  for (int round = 0; round < 5; round++) {
    const Exchange loop = failing(query("10.244.1.9:53", 9), "forwarding-loop");
    add(loop, false);
    add(after(loop, "server-error"));
    add(failing(query("10.244.1.9:53", 8), "server-error"));
    EXPECT_THAT(after_waiting(20s), ElementsAre(testing::StartsWith("forwarding-loop")));
  }
  after_waiting(20s);
  add(failing(query("10.244.1.9:53", 8), "server-error"));
  EXPECT_THAT(after_waiting(), ElementsAre("server-error 11 open"));
}

TEST_F(IncidentsTest, AHiddenRootIsAboutThePresentToo) {
  add(failing(query(), "no-listener"), false);
  now += 1s;
  const Exchange silent = failing(query(), "server-silent");
  add(silent, false);
  add(after(silent, "server-error"));
  EXPECT_THAT(after_waiting(), ElementsAre("server-silent 1 open"));
}

TEST_F(IncidentsTest, AHiddenRootThatHasLastedReplacesAKeptOneThatHasNot) {
  add(failing(query(), "server-error"));
  Exchange silent;
  for (int tries = 0; tries < 5; tries++) {
    now += 20s;
    add(silent = failing(query(), "server-silent"), false);
  }
  add(after(silent, "server-error"));
  EXPECT_THAT(after_waiting(), ElementsAre("server-silent 2 open"));
}

TEST_F(IncidentsTest, CitingAKeptFailureGivesNoVoiceToAHiddenOne) {
  const Exchange kept = failing(query("10.244.1.9:53", 9), "server-error");
  add(kept);
  add(failing(query("10.244.1.9:53", 9), "forwarding-loop"), false);
  add(after(kept, "server-error"));
  EXPECT_THAT(after_waiting(), ElementsAre("server-error 2 open"));
}

TEST_F(IncidentsTest, AServerThatHasWorkedSinceFailsForAReasonOfItsOwn) {
  const Exchange root = by_rule(4);
  add(root, false);
  add(after(root, "server-error"));
  answer(query("10.244.1.9:53", 7));
  add(failing(query("10.244.1.9:53", 7), "server-error"));
  EXPECT_THAT(after_waiting(5s), ElementsAre("firewall-rule 1 ended", "server-error 1 open"));
}

TEST_F(IncidentsTest, SymptomsThatCameFirstAreMergedUnlessTheyAreOlderThanTheFault) {
  for (const bool follows_change : {false, true}) {
    incidents = Incidents(2s);
    add(failing(query("10.244.1.9:53", 7), "server-error"));
    Exchange root = by_rule(4);
    if (follows_change) root.changes = {{.time = now, .earliest = now}};
    add(root, false);
    add(after(root, "server-error"));
    EXPECT_EQ(after_waiting(), follows_change
                                   ? (std::vector<std::string>{"server-error 1 open", "firewall-rule 1 open"})
                                   : std::vector<std::string>{"firewall-rule 2 open"});
  }
}

TEST_F(IncidentsTest, AServersVerdictIsAboutThePresent) {
  add(failing(query(), "no-listener"));
  add(failing(query(), "server-silent"));
  EXPECT_THAT(after_waiting(), ElementsAre("server-silent 2 open"));
}

TEST_F(IncidentsTest, ItsMemoryIsBoundedAndItSaysWhatThatCost) {
  for (int64_t handle = 0; handle < 3000; handle++) {
    add(by_rule(handle, "", handle + 1));
    incidents.take_news(handle == 1000 || handle == 2000 ? now += 6min : now, false);
  }
  Summary summary;
  incidents.fill(summary);
  EXPECT_LE(summary.incidents.size(), Incidents::kMostOpen + Incidents::kMostEnded + 1);
  EXPECT_EQ(summary.incidents.at(0).clients.size(), Incident::kMostClients);
  EXPECT_THAT(summary.blind_spots,
              ElementsAre(HasSubstr("grouped by cause"), HasSubstr("keeps the last 256")));
}

TEST_F(IncidentsTest, AServiceWithoutEndpointsIsNoBackend) {
  Summary summary;
  summary.add(failing(query("10.96.0.10:53"), "no-endpoints", {"service"}));
  summary.add(by_rule(4));
  ASSERT_EQ(summary.backends.size(), 1U);
  EXPECT_EQ(summary.backends.begin()->first.second, endpoint("10.244.2.9:53"));
}

TEST_F(IncidentsTest, ThePageShowsItsEndAndTheAnswers) {
  add(by_rule(4));
  change_rules();
  answer(query());
  incidents.take_news(now, true);
  Summary summary{.elapsed = 10s};
  incidents.fill(summary);
  HtmlPrinter page("n1");
  page.count_answers(now, 7);
  EXPECT_THAT(page.summary(summary, now),
              testing::AllOf(HasSubstr("cause ended"), HasSubstr("UTC, after ruleset changed"),
                             HasSubstr("7 answered")));
}

TEST_F(IncidentsTest, ACheckSaysWhichBackendWorksWithinTheTerminalsWidth) {
  CheckReport report{.node = "n1"};
  for (const Exchange& exchange : {by_rule(4), query("10.244.1.9:53")}) {
    report.results.push_back(
        {{.from = "pod shop/cart", .role = Check::Role::backend, .target = exchange.backend}, exchange});
    if (exchange.failed()) add(exchange);
  }
  incidents.fill(report.summary);
  const std::string text = check_text(report, {.width = 60}, false);
  EXPECT_THAT(text, testing::StartsWith("DNS is broken on n1: 1 of 2 checks failed, for one reason.\n"));
  EXPECT_THAT(text, HasSubstr("works    directly to 10.244.1.9:53\n"));
  for (const std::string_view line : split(text, "\n")) EXPECT_LE(line.size(), 60U) << line;
}

TEST(Wrapping, KeepsEveryWordAndLeavesCommandsRunnable) {
  EXPECT_EQ(wrapped("> ", "aaaaaaaaaa \x1b[1mbbbbb\x1b[0m  éééé d", 24),
            "> aaaaaaaaaa \x1b[1mbbbbb\x1b[0m  éééé\n  d\n");
  EXPECT_EQ(wrapped_command("", "nft -a list chain ip filter FORWARD", 24),
            "nft -a list chain ip \\\nfilter FORWARD\n");
  EXPECT_EQ(wrapped_command("", "sh -c 'nft -a list chain ip filter'", 24),
            "sh -c 'nft -a list chain ip filter'\n");
}

}  // namespace
}  // namespace dnstrace
