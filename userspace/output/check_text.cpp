#include "output/check_text.h"

#include <fmt/core.h>

#include "output/check_table.h"
#include "output/incident_words.h"
#include "output/wrap.h"

namespace dnstrace {
namespace {

constexpr size_t kUsualWidth = 100;

template <typename Test>
bool all_failures_are(const CheckReport& report, Test test) {
  return !any_of(report.results, [&](const CheckResult& each) {
    return each.status() == CheckResult::Status::failed && !test(each);
  });
}

std::string verdict_of(const CheckReport& report, bool colour) {
  using enum CheckResult::Status;
  const std::string node = printable(report.node);
  const std::string checks = counted(report.results.size(), "check", "checks");
  if (report.count(failed) > 0) {
    const size_t reasons = std::count_if(report.summary.incidents.begin(), report.summary.incidents.end(),
                                         [](const Incident& each) { return !each.is_ignored(); });
    const char* state =
        all_failures_are(report, [](const auto& each) { return each.exchange.cause() == "name-not-found"; })
            ? "DNS cannot find a name"
        : all_failures_are(report, [](const auto& each) { return !each.check.is_query(); })
            ? "A DNS pod cannot be reached"
            : "DNS is broken";
    return fmt::format("{} on {}: {} of {} failed, for {}.", painted(colour, kRed, state), node,
                       report.count(failed), checks,
                       reasons == 1 ? "one reason" : fmt::format("{} reasons", reasons));
  }
  const std::vector<std::string> unmet = report.summary.unmet_expectations();
  if (!unmet.empty()) {
    return fmt::format("{} on {}: none of {} failed with {}.",
                       painted(colour, kRed, "What was expected did not happen"), node, checks,
                       printable(join(unmet, ", ")));
  }
  if (report.inconclusive) {
    return fmt::format("{} on {}: {} of {} passed, but too little was seen.",
                       painted(colour, kYellow, "DNS may work"), node, report.count(passed), checks);
  }
  if (report.count(warning) == 0)
    return fmt::format("{} on {}: {} passed.", painted(colour, kGreen, "DNS works"), node, checks);
  return fmt::format("{} on {}: {} of {} passed, and the others' failures may be meant.",
                     painted(colour, kYellow, "Nothing is known to be broken"), node, report.count(passed),
                     checks);
}

// The values of one side of the checks with which every query passed.
template <typename NameOf>
std::vector<std::string> passing(const CheckReport& report, NameOf name_of_side) {
  std::vector<std::string> good;
  std::vector<std::string> bad;
  for (const CheckResult& result : report.results) {
    if (const std::string name = name_of_side(result.check); !name.empty())
      add_once(result.exchange.failed() ? bad : good, name);
  }
  std::erase_if(good, [&](const std::string& name) { return holds(bad, name); });
  return good;
}

std::string what_works(const CheckReport& report) {
  constexpr size_t kMostListed = 4;
  std::vector<std::string> parts;
  const auto add = [&](std::string_view lead, auto name_of_side) {
    std::vector<std::string> names = passing(report, name_of_side);
    if (names.size() > kMostListed) {
      names[kMostListed - 1] = fmt::format("{} more", names.size() + 1 - kMostListed);
      names.resize(kMostListed);
    }
    if (!names.empty()) parts.push_back(std::string(lead) + listed_with_and(std::move(names)));
  };
  using enum Check::Role;
  add("from ", [](const Check& each) { return each.is_query() ? printable(each.from) : ""; });
  add("through ", [](const Check& each) { return each.role == server ? server_name(each.target) : ""; });
  add("directly to ", [](const Check& each) { return each.role == backend ? server_name(each.target) : ""; });
  add("over ", [](const Check& each) -> std::string {
    return !each.is_query() ? "" : each.protocol == Protocol::udp ? "UDP" : "TCP";
  });
  add("for ", [](const Check& each) {
    return each.is_query() ? (contains(each.subject, " ") ? "the " : "") + printable(each.subject) : "";
  });
  add("probes of ", [](const Check& each) { return each.role == probe ? printable(each.target.pod) : ""; });
  if (!parts.empty()) return join(parts, "; ");
  const size_t passed = report.count(CheckResult::Status::passed);
  return passed == 0 ? "nothing that was tried" : counted(passed, "check", "checks") + ", which --all lists";
}

// What the names that the user gave came to.
std::vector<Fact> answers_to_names(const CheckReport& report) {
  std::vector<std::string> lines;
  for (const auto& [check, exchange, addresses] : report.results) {
    if (!check.is_query() || contains(check.subject, " ") || addresses.empty() || !exchange.dns.question)
      continue;
    std::vector<std::string> sorted;
    sorted.reserve(addresses.size());
    for (const Address& address : addresses) sorted.push_back(address.to_string());
    std::sort(sorted.begin(), sorted.end());
    add_once(lines, printable(fmt::format("{} is {}", exchange.dns.question->name, join(sorted, ", "))));
  }
  std::vector<Fact> facts;
  facts.reserve(lines.size());
  for (std::string& line : lines) facts.push_back({"answer", std::move(line)});
  return facts;
}

std::string every_check(const CheckReport& report, const TextPrinter::Settings& settings) {
  const TextPrinter printer(settings);
  std::string text = check_table(report, settings.colour) + '\n';
  for (const bool failed : {false, true}) {
    for (const CheckResult& result : report.results)
      text += result.exchange.failed() == failed ? printer.block(result.exchange) : "";
  }
  if (!report.related.empty()) text += "\nBehind those:\n";
  for (const Exchange& exchange : report.related) text += printer.block(exchange);
  return text;
}

}  // namespace

std::string check_text(const CheckReport& report, const TextPrinter::Settings& given, bool all) {
  TextPrinter::Settings settings = given;
  if (settings.width == 0) settings.width = kUsualWidth;
  const size_t width = settings.width;
  const std::vector<Incident>& incidents = report.summary.incidents;
  std::string text = wrapped("", verdict_of(report, settings.colour), width);

  std::vector<Fact> rest = answers_to_names(report);
  rest.insert(rest.begin(), {"works", what_works(report)});
  for (const Incident& incident : incidents) {
    std::vector<Fact> facts = facts_of(incident, {});
    if (incidents.size() == 1) {
      facts.insert(facts.begin() + 1, rest.begin(), rest.end());
      rest.clear();
    }
    text += fmt::format("\n{}\n{}",
                        painted(settings.colour, incident.is_ignored() ? kYellow : kRed, cause_of(incident)),
                        incident_body(incident, facts, width));
    // Its path is all that --hops, --hook and --stack are given for.
    if (!all && (settings.all_hops || !incident.root.stack.empty() ||
                 any_of(incident.root.hops, [](const Hop& hop) { return hop.step == Step::hook; })))
      text += TextPrinter(settings).block(incident.root);
  }

  rest.push_back({"node", printable(join(report.data_path, ", "))});
  for (const std::string& note : report.notes) rest.push_back({"note", printable(note)});
  if (any_of(report.results, [](const CheckResult& each) {
        return each.check.sampled && each.exchange.ignored && each.exchange.cause() == "network-policy";
      }))
    rest.push_back(
        {"note", "a sampled pod's policy may be meant; name the pod with --pod to count it as a failure"});
  if (const uint64_t lost = report.summary.lost_events)
    rest.push_back({"not seen", counted(lost, "event", "events") + " lost"});
  for (auto& [label, words] : remarks_of(report.summary)) rest.push_back({label, std::move(words)});
  text += '\n';
  for (const auto& [label, words] : rest) text += wrapped(fmt::format("  {:<9}", label), words, width);
  return text + (all ? every_check(report, settings) : "\n--all lists every check.\n");
}

}  // namespace dnstrace
