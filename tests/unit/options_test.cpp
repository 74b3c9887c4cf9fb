#include "app/options.h"

#include <gmock/gmock.h>

#include "api/command_settings.h"
#include "api/public_forms.h"
#include "app/exit_status.h"
#include "diagnose/catalogue.h"
#include "options/reader.h"

namespace dnstrace {
namespace {

struct OptionsAndSettings : Options, Settings {};

Result<OptionsAndSettings> read_command_line(std::vector<std::string> words) {
  const auto options = parse_options(std::move(words));
  if (!options) return options.error();
  const auto settings = settings_from(options->given);
  if (!settings) return settings.error();
  return OptionsAndSettings{*options, *settings};
}

TEST(Options, AnOptionOfTraceIsNamedWithoutThatWordToo) {
  EXPECT_THAT(parse_options({"--standby", "--history"}).error().message, testing::StartsWith("--history: "));
  EXPECT_THAT(parse_options({"--standbye"}).error().message, testing::HasSubstr("did you mean '--standby'?"));
  EXPECT_THAT(parse_options({"standby"}).error().message, testing::HasSubstr("did you mean '--standby'?"));
}

TEST(Options, AnOptionIsNotTakenForTheValueThatAnotherLacks) {
  EXPECT_THAT(parse_options({"--history", "--standby"}).error().message,
              testing::HasSubstr("--history: its FOLDER is missing"));
  EXPECT_THAT(parse_options({"trace", "-w", "-v"}).error().message,
              testing::HasSubstr("--write: its FILE is missing"));
  EXPECT_FALSE(parse_options({"--history", "--max-size=200M"}));
  EXPECT_TRUE(parse_options({"-w", "-"}));
  EXPECT_TRUE(parse_options({"report", "file", "--since", "-2h"}));
}

TEST(Options, ABadValueIsNamedWithItsOption) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"--output", "yaml"},         {"--duration", "soon"},
      {"--timeout", "0s"},          {"--slow", "1x"},
      {"--port", "65536"},          {"--port", "0"},
      {"--probe", "web:80"},        {"--server", "10.0.0"},
      {"--kind", "http"},           {"--ignore", "bad-luck"},
      {"--pod-cidr", "10.0.0.0"},   {"--dns-service", "kube-dns"},
      {"--attach", "magic"},        {"--tc", "on"},
      {"--max-size", "10K"},        {"--metrics", "9753"},
      {"--pod", "a/b/c"},           {"--namespace", "a/b"},
      {"--host-root", "/no/such"},  {"--netns", "/dev/null"},
      {"--node-netns", "/no/such"}, {"--btf", "/dev/null"},
      {"--ring-size", "100"},       {"--without", "nothing"}};
  for (const auto& [option, value] : cases) {
    const auto options = read_command_line({option, value});
    ASSERT_FALSE(options) << option;
    EXPECT_THAT(options.error().message,
                testing::AllOf(testing::HasSubstr(option), testing::HasSubstr(value)));
  }
}

TEST(Options, ValuesMayBeTypedAsPeopleDo) {
  const auto options = read_command_line({"--duration",
                                          "1h30m",
                                          "-w",
                                          "x",
                                          "--max-size",
                                          "1.5G",
                                          "-o",
                                          "JSON",
                                          "--kind",
                                          "DNS, Probe",
                                          "--server",
                                          "[fd00::10],10.0.0.1#53",
                                          "--dns-service",
                                          "[fd00::10]:53",
                                          "--pod-cidr",
                                          "10.244.0.0/16,fd00::/56",
                                          "--port",
                                          "53,5353",
                                          "--ring-size",
                                          "16Mi",
                                          "--pod",
                                          "a/web-[1,2],b/*",
                                          "--attach",
                                          "Kprobe"});
  ASSERT_TRUE(options) << options.error().message;
  EXPECT_EQ(options->duration, 90min);
  EXPECT_EQ(options->recording.most_bytes, 1536 << 20);
  EXPECT_EQ(options->format, Options::Format::json);
  EXPECT_THAT(options->selection.kinds, testing::ElementsAre(Kind::dns, Kind::probe));
  EXPECT_THAT(options->selection.servers,
              testing::ElementsAre(Endpoint::parse("fd00::10"), Endpoint::parse("10.0.0.1:53")));
  EXPECT_THAT(options->verdicts.dns_services, testing::ElementsAre(Address::parse("fd00::10")));
  EXPECT_EQ(options->verdicts.pod_prefixes.size(), 2);
  EXPECT_THAT(options->capture.dns_ports, testing::ElementsAre(53, 5353));
  EXPECT_EQ(options->capture.ring_bytes, 16 << 20);
  EXPECT_THAT(options->selection.pod_globs, testing::ElementsAre("a/web-[1,2]", "b/*"));
}

std::string ignored_by(const std::string& value) {
  const auto options = read_command_line({"--ignore", value});
  if (!options) return options.error().message;
  std::string text;
  for (const auto& [cause, pod_namespace] : options->selection.ignored)
    text.append(cause).append("/").append(pod_namespace) += ' ';
  return text;
}

TEST(Options, IgnoreTakesListsAndRefusesAmbiguousOnes) {
  EXPECT_EQ(ignored_by("firewall-rule:a,b"), "firewall-rule/a firewall-rule/b ");
  EXPECT_EQ(ignored_by("Firewall_Rule, tc-drop"), "firewall-rule/ tc-drop/ ");
  EXPECT_EQ(ignored_by("firewall-rule:a,tc-drop:b,c"), "firewall-rule/a tc-drop/b tc-drop/c ");
  for (const char* ambiguous : {"firewall-rule:a,tc-drop", "firewall-rule,tc-drop:a"})
    EXPECT_THAT(ignored_by(ambiguous), testing::HasSubstr("which namespaces go with which cause"));
  for (const char* unmatchable : {"tc-drop:shop/cart", "tc-drop:team-*", "tc-drop:a b", "tc-drop:"})
    EXPECT_THAT(ignored_by(unmatchable), testing::HasSubstr("cannot be a namespace's name"));
}

TEST(Options, TheResultsCannotGoIntoTheRecording) {
  EXPECT_THAT(read_command_line({"-w", "x.gz", "--output-file", "./x.gz"}).error().message,
              testing::HasSubstr("the same file"));
}

TEST(Options, TraceIsTheDefaultAndACommandKeepsItsOwnOptions) {
  for (std::vector<std::string> words : {std::vector<std::string>(), {"trace"}}) {
    words.insert(words.end(), {"--port", "53", "--port", "5353", "--", "dig", "--all", "--"});
    const auto options = read_command_line(words);
    ASSERT_TRUE(options);
    EXPECT_EQ(options->command, Options::Command::trace);
    EXPECT_THAT(options->capture.dns_ports, testing::ElementsAre(53, 5353));
    EXPECT_THAT(options->child, testing::ElementsAre("dig", "--all", "--"));
    EXPECT_FALSE(options->given.all);
  }
}

TEST(Options, AnUnknownWordIsNamed) {
  EXPECT_THAT(read_command_line({"docter"}).error().message, testing::HasSubstr("'docter'"));
  EXPECT_THAT(read_command_line({"trace", "--colour", "red"}).error().message,
              testing::HasSubstr("'--colour'"));
}

TEST(Options, CheckTakesNamesAndRefusesOthers) {
  const auto options = parse_options({"check", "-o", "junit", "--server", "fe80::1%eth0", "web.shop", "a."});
  ASSERT_TRUE(options);
  const auto both = settings_for_check(options->names, options->given);
  ASSERT_TRUE(both);
  EXPECT_THAT(both->first.names, testing::ElementsAre("web.shop", "a."));
  EXPECT_EQ(both->first.servers.at(0).scope, "eth0");
  EXPECT_THAT(settings_for_check({"a..b"}, {}).error().message, testing::HasSubstr("'a..b'"));
  EXPECT_FALSE(read_command_line({"trace", "-o", "junit"}));
}

TEST(Options, TheMainHelpFitsOneScreen) {
  const std::string help = parse_options({"--help"})->text_to_print;
  EXPECT_LE(std::count(help.begin(), help.end(), '\n'), 23);
  for (const std::string_view line : split(help, "\n")) EXPECT_LE(line.size(), 80U) << line;
  EXPECT_THAT(parse_options({"trace", "--help"})->text_to_print, testing::HasSubstr("--ring-size"));
}

TEST(Options, PartNeedsStandardInput) {
  EXPECT_TRUE(read_command_line({"report", "-", "--part", "9"}));
  EXPECT_THAT(read_command_line({"report", "a.gz", "--part", "9"}).error().message,
              testing::HasSubstr("--part"));
}

TEST(Library, ABadOptionIsRefusedBeforeAnythingIsLoaded) {
  try {
    const Trace trace({.probes = {"web:80"}});
    FAIL() << "it started";
  } catch (const TraceError& error) {
    EXPECT_EQ(error.kind(), TraceError::Kind::bad_option);
    EXPECT_THAT(error.what(), testing::StartsWith("--probe: 'web:80'"));
  }
}

TEST(Explain, ListsEveryCauseAndSuggestsNearOnes) {
  const std::string list = read_command_line({"explain"})->text_to_print;
  for (const Cause& cause : cause_catalogue()) {
    EXPECT_THAT(list, testing::HasSubstr(std::string(cause.id) + " "));
    EXPECT_THAT(read_command_line({"explain", std::string(cause.id)})->text_to_print,
                testing::HasSubstr(std::string(cause.usual_fix)));
  }
  EXPECT_THAT(read_command_line({"explain", "conntrack"}).error().message,
              testing::HasSubstr("stale-conntrack"));
}

TEST(ExitStatus, FailuresOutrankTheCommandWhichOutranksDoubt) {
  Summary summary;
  const auto status = [&](bool fail) {
    return exit_status_of({public_totals(summary)}, summary.command_status, fail);
  };
  EXPECT_EQ(status(false), kDone);
  EXPECT_EQ(status(true), kInconclusive);
  summary.add({.outcome = Outcome::dropped, .finding = Finding{"no-route"}, .ignored = true});
  EXPECT_EQ(status(true), kDone);
  summary.lost_events = 1;
  EXPECT_EQ(status(true), kInconclusive);
  summary.command_status = 9;
  EXPECT_EQ(status(true), kCommandFailed);
  summary.add({.outcome = Outcome::dropped, .finding = Finding{"no-route"}});
  EXPECT_EQ(status(true), kFailuresFound);
}

}  // namespace
}  // namespace dnstrace
