#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "output/html/html_printer.h"
#include "output/json_printer.h"
#include "output/junit.h"
#include "output/text_printer.h"
#include "samples.h"

namespace dnstrace {
namespace {

using testing::HasSubstr;
using testing::Not;

Duration no_offset() {
  return 0s;
}

Exchange failure(const std::string& text = "plain") {
  return {.id = 1,
          .start = Time(90s),
          .outcome = Outcome::dropped,
          .finding = Finding{"firewall-rule", Confidence::observed, text, text, text},
          .client = {endpoint("10.0.0.1:4000"), 2, text},
          .target = {endpoint("10.96.0.10:53")},
          .backend = {endpoint("10.0.0.9:53")},
          .dns = {DnsQuestion{"web", 1}},
          .hops = {{.time = Time(90s), .step = Step::receive, .device = ShortName::of(text)}}};
}

TextPrinter text_printer() {
  return TextPrinter({.wall_offset = no_offset});
}

TEST(Json, HasEveryFieldOfTheContract) {
  const auto json = nlohmann::json::parse(JsonPrinter({"n1", false, no_offset}).exchange(failure()));
  for (const char* field :
       {"kind", "id", "retry_of", "caused_by", "latency_us", "outcome", "cause", "confidence", "explanation",
        "confirm", "fix", "client", "target", "backend", "dns", "probe", "where", "evidence", "hops"}) {
    EXPECT_TRUE(json.contains(field)) << field;
  }
  EXPECT_EQ(json["schema"], 1);
  EXPECT_EQ(json["time"], "1970-01-01T00:01:30.000000Z");
  EXPECT_TRUE(json["latency_us"].is_null());
}

TEST(Output, OtherPeoplesTextCannotDriveATerminal) {
  const Exchange hostile = failure("\x1b[2J\n\"\xff");
  const std::string line = JsonPrinter({"n1"}).exchange(hostile);
  EXPECT_EQ(line.find_first_of("\x1b\xff\n"), line.size() - 1);
  EXPECT_EQ(nlohmann::json::parse(line)["fix"], "\x1b[2J\n\"\uFFFD");
  EXPECT_EQ(text_printer().exchange(hostile).find_first_of("\x1b\xff"), std::string::npos);
}

TEST(Output, OtherPeoplesTextIsNoMarkup) {
  const std::string text = "<b>\"'&]]>\x1b\xff";
  Exchange hostile = failure(text);
  hostile.finding->cause = hostile.hops[0].function = text;
  hostile.client.pod = hostile.target.service = hostile.dns.question->name = text;
  hostile.nodes = {text};
  hostile.places = {{0, 0, text, text}};
  Summary summary{.blind_spots = {text}, .advice = {text}};
  summary.add(hostile);
  summary.incidents.emplace_back(Incident{.root = hostile}).count(hostile);
  HtmlPrinter page(text);
  JunitPrinter suite(text, {});
  for (Printer* printer : std::initializer_list<Printer*>{&page, &suite}) {
    printer->change({.object = text, .detail = text, .node = text});
    printer->state({.label = text, .what = text, .lines = {text}, .node = text});
    printer->exchange(hostile);
    const std::string markup = printer->summary(summary, Time(100s));
    EXPECT_THAT(markup, Not(HasSubstr("<b>\"")));
    EXPECT_EQ(markup.find_first_of("\x1b\xff"), std::string::npos);
    EXPECT_THAT(markup, HasSubstr("\\x1b\\xff"));
  }
}

TEST(Text, FoldsRepeatsButNotOtherCauses) {
  TextPrinter printer = text_printer();
  Exchange exchange = failure();
  EXPECT_THAT(printer.exchange(exchange), HasSubstr("DROPPED"));
  exchange.client.endpoint.port++;
  exchange.finding->confirm += " --sport 40001";
  EXPECT_EQ(printer.exchange(exchange) + printer.exchange(exchange), "");
  EXPECT_THAT(printer.tick(Time(100s), {}), HasSubstr("same, 2 more times"));
  exchange.finding->cause = "no-route";
  EXPECT_THAT(printer.exchange(exchange), HasSubstr("no-route"));
  EXPECT_THAT(printer.summary({}, Time(101s)), Not(HasSubstr("more time")));
}

TEST(Json, FoldsRepeatsOnlyIfAsked) {
  JsonPrinter plain({"n1", false, no_offset});
  JsonPrinter folding({"n1", false, no_offset, true});
  Exchange exchange = failure();
  EXPECT_EQ(folding.exchange(exchange), plain.exchange(exchange));
  for (exchange.id = 2; exchange.id <= 4; exchange.id++) {
    exchange.start += 1s;
    EXPECT_EQ(folding.exchange(exchange), "");
    EXPECT_NE(plain.exchange(exchange), "");
  }
  EXPECT_EQ(folding.tick(Time(94s), {}), "");
  const auto repeat = nlohmann::json::parse(folding.tick(Time(95s), {}));
  EXPECT_EQ(std::tuple(repeat["type"], repeat["of"], repeat["count"], repeat["cause"]),
            std::tuple("repeat", 1, 3, "firewall-rule"));
  EXPECT_EQ(repeat["since"], "1970-01-01T00:01:31.000000Z");
  EXPECT_EQ(repeat["time"], "1970-01-01T00:01:33.000000Z");
}

TEST(Folds, NoCountIsLostWhenThereAreTooManyKinds) {
  Folds folds;
  Exchange exchange = failure();
  uint64_t told = 0;
  const auto add_up = [&](const std::vector<Folds::Repeats>& due) {
    for (const Folds::Repeats& repeats : due) told += repeats.count;
  };
  for (size_t i = 0; i < 4 * Folds::kMostKinds; i++) {
    exchange.client.netns = i / 2;
    if (folds.absorb(exchange)) continue;
    told++;
    add_up(folds.begin(exchange));
  }
  add_up(folds.take_all());
  EXPECT_EQ(told, 4 * Folds::kMostKinds);
}

TEST(Output, AFullTableOfBackendsSaysSo) {
  Summary summary;
  Exchange exchange = failure();
  for (uint16_t port = 1; port <= Summary::kMostBackends + 2; port++) {
    exchange.backend.endpoint.port = port;
    summary.add(exchange);
  }
  EXPECT_THAT(text_printer().summary(summary, Time(1s)), HasSubstr("the backends of 2 exchanges"));
  EXPECT_THAT(JsonPrinter({}).summary(summary, Time(1s)), HasSubstr("holds the first 1,024"));
}

TEST(Html, SaysThatTheCommandFailed) {
  Summary summary;
  summary.add(Exchange{.outcome = Outcome::answered});
  EXPECT_THAT(HtmlPrinter("n1").summary(summary, Time(1s)), HasSubstr("Nothing failed"));
  summary.command_status = 7;
  EXPECT_THAT(HtmlPrinter("n1").summary(summary, Time(1s)),
              testing::AllOf(HasSubstr("status 7"), Not(HasSubstr("Nothing failed"))));
}

TEST(Text, LostRepliesAreNotFoldedWithLostQueries) {
  TextPrinter printer = text_printer();
  Exchange reply = failure();
  reply.id = 2;
  reply.where.leg = Leg::reply;
  printer.exchange(reply);
  EXPECT_THAT(printer.exchange(failure()), HasSubstr("DROPPED"));
  EXPECT_EQ(printer.exchange(reply), "");
  EXPECT_THAT(printer.tick(Time(100s), {}), HasSubstr("10.0.0.9:53, on the way back, 1 more time"));
}

TEST(Text, AStormOfChangesIsCutShortAndRoutineOnesAreNotShown) {
  TextPrinter printer = text_printer();
  EXPECT_EQ(printer.change({.time = Time(90s), .object = "link", .action = "added", .routine = true}), "");
  std::string text;
  for (int i = 0; i < 100; i++)
    text += printer.change({.time = Time(90s), .object = "route", .action = "added", .detail = "\x1b"});
  EXPECT_EQ(std::count(text.begin(), text.end(), '\n'), 8);
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  EXPECT_THAT(printer.tick(Time(101s), {}), HasSubstr("92 more changes"));
}

TEST(Output, ABackendThatAnswersWithErrorsDoesNotLookWell) {
  Exchange exchange = failure();
  exchange.outcome = Outcome::answered;
  Summary summary;
  summary.add(exchange);
  exchange.ignored = true;
  summary.add(exchange);
  EXPECT_THAT(text_printer().summary(summary, Time(100s)), HasSubstr("2 of 2 answered (1 bad answer)"));
  EXPECT_THAT(HtmlPrinter("n1").summary(summary, Time(100s)), HasSubstr("2 of 2 (1 bad answer)"));
  EXPECT_THAT(JunitPrinter("n1", {}).summary(summary, Time(100s)), Not(HasSubstr("10.0.0.9:53 answers")));
  const std::string line = JsonPrinter({"n1", false, no_offset}).summary(summary, Time(100s));
  EXPECT_EQ(nlohmann::json::parse(line)["backends"][0]["bad_answers"], 1);
}

TEST(Latency, PercentilesAreWithinSevenPercent) {
  LatencyHistogram histogram;
  EXPECT_FALSE(histogram.percentile(50));
  for (int i = 1; i <= 1000; i++) histogram.add(i * 1ms);
  EXPECT_NEAR(histogram.percentile(50).value() / 1ms, 500, 35);
  EXPECT_NEAR(histogram.percentile(99).value() / 1ms, 990, 70);
}

}  // namespace
}  // namespace dnstrace
