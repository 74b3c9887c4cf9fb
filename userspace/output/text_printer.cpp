#include "output/text_printer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "model/names.h"
#include "output/incident_words.h"
#include "output/path_text.h"
#include "output/wrap.h"

namespace dnstrace {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

constexpr size_t kMostBackendsShown = 12;
constexpr size_t kMostIncidentsInFull = 8;
constexpr size_t kMostIncidentsShown = 24;
constexpr Duration kChangeBurst = 10s;
constexpr uint64_t kMostChangesInBurst = 8;

std::string backend_lines(const Summary& summary, size_t width) {
  std::vector<const decltype(summary.backends)::value_type*> backends;
  backends.reserve(summary.backends.size());
  for (const auto& entry : summary.backends) backends.push_back(&entry);
  // Those that fail the most come first, then the busiest.
  std::stable_sort(backends.begin(), backends.end(), [](const auto* left, const auto* right) {
    const auto weight = [](const BackendTotals& each) { return std::pair(each.failures(), each.exchanges); };
    return weight(left->second) > weight(right->second);
  });
  const size_t hidden = backends.size() - std::min(backends.size(), kMostBackendsShown);
  backends.resize(backends.size() - hidden);

  std::string text;
  for (const auto* entry : backends) {
    const auto& [key, backend] = *entry;
    std::string row = fmt::format("{:<21} {} of {} answered", key.second.to_string(),
                                  with_commas(backend.answered), with_commas(backend.exchanges));
    row += bad_answers_of(backend);
    if (!backend.pod.empty()) row += "   " + printable(backend.pod);
    if (!backend.next_hop.is_unspecified()) row += "   via " + backend.next_hop.to_string();
    if (const auto median = backend.latencies.percentile(50)) {
      row += fmt::format("   p50 {}  p99 {}", format_duration(*median),
                         format_duration(backend.latencies.percentile(99).value_or(*median)));
    }
    text += wrapped(key.first == Kind::dns ? "  backend " : "  probed  ", row, width);
  }
  if (hidden > 0) text += fmt::format("  and {} more, which -o json lists\n", with_commas(hidden));
  // Several backends that all lose point at the way to them.
  for (const auto& [address, totals] : summary.next_hops()) {
    if (totals.backends < 2 || totals.answered == totals.exchanges) continue;
    text += fmt::format("  via     {:<21} {} of {} answered   {} backends\n", address.to_string(),
                        with_commas(totals.answered), with_commas(totals.exchanges), totals.backends);
  }
  return text;
}

}  // namespace

std::string TextPrinter::clock(Time time) const {
  return local_time(time + settings_.wall_offset(), "%T");
}

std::string TextPrinter::moment(Time time) const {
  return local_time(time + settings_.wall_offset(), settings_.dates ? "%F %T %Z" : "%T");
}

std::string TextPrinter::new_day(Time time) {
  if (!settings_.dates) return {};
  std::string day = local_time(time + settings_.wall_offset(), "%F, in %Z (UTC%z)");
  if (day == std::exchange(day_, day)) return {};
  last_block_.reset();
  return '\n' + paint(kBold, "On " + day) + '\n';
}

std::string TextPrinter::on_node(const std::string& node) const {
  return settings_.names_nodes ? printable(node) + ": " : "";
}

std::string TextPrinter::headline(const Exchange& exchange) const {
  const bool alarming = exchange.failed() && !exchange.ignored;
  const bool well = !exchange.failed() && exchange.outcome != Outcome::unknown;
  return fmt::format("{} {}  {}  {}{}", clock(exchange.start),
                     paint(alarming ? kRed
                           : well   ? kGreen
                                    : kYellow,
                           title_of(exchange) + (exchange.ignored ? " (ignored)" : "")),
                     on_node(exchange) + client_name(exchange.client), printable(subject_of(exchange)),
                     exchange.retry_of ? " (retry)" : "");
}

std::string TextPrinter::path(const Exchange& exchange) const {
  const std::vector<PathLine> lines = describe_path(exchange, settings_.all_hops);
  size_t width = 0;
  for (const PathLine& line : lines) width = std::max(width, line.place.size());
  std::string text;
  for (const PathLine& line : lines) {
    const std::string words = printable(line.words);
    const std::string start = fmt::format("{:>8}  {:<{}} {} ", format_offset(line.offset), line.place, width,
                                          line.marks_loss ? paint(kRed, "x") : " ");
    // The lines of --hops are a table.
    text += wrapped(start, line.marks_loss ? paint(kRed, words) : words,
                    settings_.all_hops ? 0 : settings_.width);
  }
  for (const std::string_view& function : exchange.stack)
    text +=
        fmt::format("  {:<7} {}\n", &function == exchange.stack.data() ? "stack" : "", printable(function));
  return text;
}

std::string TextPrinter::state(const StateListing& listing) {
  last_block_.reset();
  std::string text = new_day(listing.time);
  text += fmt::format("\n{} state  {}{} of {}\n", clock(listing.time), on_node(listing.node),
                      printable(listing.what), printable(listing.label));
  for (const std::string& line : listing.lines) text += fmt::format("  {}\n", printable(line));
  return text;
}

std::string TextPrinter::block(const Exchange& exchange) const {
  const std::string answers = answers_of(exchange);
  if (!exchange.finding) {
    std::string text = fmt::format("{}  to {}", headline(exchange), route_of(exchange));
    if (exchange.dns.rcode) text += "  " + dns_rcode_name(*exchange.dns.rcode);
    if (exchange.probe.status) text += fmt::format("  HTTP {}", *exchange.probe.status);
    if (exchange.latency) text += "  " + format_duration(*exchange.latency);
    if (!answers.empty()) text += "  " + answers;
    if (exchange.doubt != Doubt::none) text += fmt::format("  ({})", name_of(exchange.doubt));
    return with_clock_ahead(text) + (settings_.all_hops ? path(exchange) : "");
  }
  const Finding& finding = *exchange.finding;
  const size_t width = settings_.width;
  std::string text =
      '\n' + with_clock_ahead(headline(exchange)) + wrapped("         to ", route_of(exchange), width);
  // A server's own error has nothing to do with the path.
  if (settings_.all_hops || finding.cause != "server-error") text += path(exchange);
  if (!answers.empty()) text += wrapped("  answer  ", answers, width);
  text += wrapped("  cause   ",
                  fmt::format("{}{}: {}", paint(kBold, printable(finding.cause)),
                              finding.confidence == Confidence::inferred ? " (inferred)" : "",
                              printable(finding.explanation)),
                  width);
  return text + changes_before(exchange.changes, exchange.start) +
         wrapped_command("  confirm ", printable(finding.confirm), width) +
         wrapped("  fix     ", printable(finding.fix), width);
}

std::string TextPrinter::with_clock_ahead(std::string_view line) const {
  const size_t end = line.find(' ') + 1;
  return wrapped(line.substr(0, end), line.substr(end), settings_.width);
}

std::string TextPrinter::changes_before(const std::vector<NodeChange>& changes, Time time) const {
  std::string text;
  for (const NodeChange& change : changes) {
    const Duration gap = time - change.time;
    text += wrapped("  after   ",
                    fmt::format("{}{} ({} before)", on_node(change.node), words_of(change),
                                gap < 100ms ? "just" : format_duration(gap)),
                    settings_.width);
  }
  return text;
}

std::string TextPrinter::title(const Incident& incident) const {
  return fmt::format("incident {}: {}, {}", incident.id,
                     paint(incident.is_ignored() ? kYellow
                           : incident.is_open()  ? kRed
                                                 : kGreen,
                           cause_of(incident)),
                     state_of(incident, [this](Time time) { return moment(time); }));
}

std::string TextPrinter::card(const Incident& incident) const {
  return wrapped("", title(incident), settings_.width) +
         incident_body(incident, facts_of(incident, [this](Time time) { return moment(time); }),
                       settings_.width);
}

std::string TextPrinter::incident_list(const Summary& summary, size_t most_in_full) const {
  std::string text;
  const size_t shown = std::min(summary.incidents.size(), kMostIncidentsShown);
  bool follows_line = false;
  for (size_t i = 0; i < shown; i++) {
    const Incident& incident = summary.incidents[i];
    const bool in_full = i < most_in_full && !incident.is_ignored();
    text += std::exchange(follows_line, !in_full) ? "" : "\n";
    text += in_full ? card(incident) : wrapped("", title(incident), settings_.width);
  }
  if (shown < summary.incidents.size())
    text += fmt::format("and {} more, which -o json lists\n", summary.incidents.size() - shown);
  return text;
}

std::string TextPrinter::lead(const Summary& summary) {
  has_led_with_incidents_ = true;
  return incident_list(summary, kMostIncidentsInFull);
}

// That one has opened shows in the block of its first failure.
std::string TextPrinter::incident(const Incident& incident) {
  if ((incident.is_open() && incident.relapses == 0) || incident.is_ignored()) return {};
  if (incident.is_open()) {
    last_block_.reset();
    return above_live_count(
        fmt::format("{} incident {} is open again\n", clock(incident.last_seen), incident.id));
  }
  std::string text = repeat_lines(folds_.end(incident));
  text += new_day(incident.ended);
  last_block_.reset();
  return above_live_count(fmt::format(
      "{}\n{}{}", text,
      with_clock_ahead(fmt::format("{} {}  incident {}: {}, {}", clock(incident.ended),
                                   paint(kGreen, incident.merged_into != 0 ? "MERGED" : "RESOLVED"),
                                   incident.id, cause_of(incident),
                                   counted(incident.exchanges, "failure", "failures"))),
      wrapped("  ended   ", ending_of(incident, [this](Time time) { return clock(time); }),
              settings_.width)));
}

std::string TextPrinter::flush_changes(Time now, Duration least_interval) {
  if (now - change_burst_at_ < least_interval) return {};
  const uint64_t count = std::exchange(changes_in_burst_, 0);
  if (count <= kMostChangesInBurst) return {};
  last_block_.reset();
  return fmt::format("{} and {}, which -o json lists\n", clock(now),
                     counted(count - kMostChangesInBurst, "more change", "more changes"));
}

// Routine changes are shown only beside the failures that follow them.
std::string TextPrinter::change(const NodeChange& change) {
  if (change.routine) return {};
  if (change.object == kStandbyObject) {
    last_block_.reset();
    return above_live_count(
        new_day(change.time) +
        with_clock_ahead(fmt::format("{} {}{}", clock(change.time), on_node(change.node), words_of(change))));
  }
  std::string text = flush_changes(change.time, kChangeBurst);
  if (changes_in_burst_++ == 0) change_burst_at_ = change.time;
  if (changes_in_burst_ <= kMostChangesInBurst) {
    text += new_day(change.time);
    text += with_clock_ahead(fmt::format("{} {}  {}", clock(change.time), paint(kYellow, "change"),
                                         on_node(change.node) + words_of(change)));
    last_block_.reset();
  }
  return above_live_count(text);
}

std::string TextPrinter::recovery(const Recovery& recovery) {
  const Exchange& failure = recovery.failure;
  std::string text = repeat_lines(folds_.end(recovery));
  text += new_day(recovery.time) + '\n';
  last_block_.reset();
  text += with_clock_ahead(fmt::format(
      "{} {}  {}{} to {} is answered again ({} with {})", clock(recovery.time), paint(kGreen, "RECOVERED"),
      on_node(failure), client_name(failure.client), server_name(failure.target),
      counted(recovery.failures, "failure", "failures"), printable(failure.cause())));
  return above_live_count(text + changes_before(recovery.changes, recovery.time));
}

std::string TextPrinter::above_live_count(std::string text) {
  if (text.empty() || live_count_.empty()) return text;
  live_count_.clear();
  return std::string(kClearLine) + text;
}

std::string TextPrinter::exchange(const Exchange& exchange) {
  if (!exchange.finding) {
    last_block_.reset();
    return above_live_count(new_day(exchange.start) + block(exchange));
  }
  if (folds_.absorb(exchange)) return {};
  std::string text = repeat_lines(folds_.begin(exchange));
  text += new_day(exchange.start);
  last_block_ = exchange.id;
  return above_live_count(text + block(exchange));
}

std::string TextPrinter::repeat_lines(std::vector<Folds::Repeats> due) {
  std::stable_sort(due.begin(), due.end(),
                   [](const auto& left, const auto& right) { return left.last < right.last; });
  std::string text;
  for (const auto& [of, count, first, last] : due) {
    const bool is_reply = of.outcome != Outcome::answered && of.where.leg == Leg::reply;
    const std::string about =
        fmt::format("{}, {} to {}{}", printable(of.cause()), on_node(of) + client_name(of.client),
                    route_of(of), is_reply ? ", on the way back" : "");
    text += new_day(last);
    text += with_clock_ahead(fmt::format("{} {}, {}", clock(last), of.id == last_block_ ? "same" : about,
                                         counted(count, "more time", "more times")));
    last_block_ = of.id;
  }
  return text;
}

std::string TextPrinter::tick(Time now, const Summary& so_far) {
  std::string text = repeat_lines(folds_.take_due(now));
  text = above_live_count(text + flush_changes(now, kChangeBurst));
  if (!settings_.live_count || (!live_count_.empty() && now - live_count_at_ < 250ms)) return text;
  live_count_at_ = now;
  live_count_ = totals_of(so_far);
  // Wrapping is off meanwhile, since a wrapped line could not be erased.
  return fmt::format("{}{}\x1b[?7l{}\x1b[?7h", text, kClearLine, live_count_);
}

std::string TextPrinter::summary(const Summary& summary, Time now) {
  std::string text = repeat_lines(folds_.take_all());
  text += flush_changes(now, Duration::min());
  text += incident_list(summary, has_led_with_incidents_ ? 0 : kMostIncidentsInFull) + '\n' +
          paint(kBold, totals_of(summary)) + '\n';
  std::vector<std::pair<std::string_view, CauseTotals>> causes(summary.causes.begin(), summary.causes.end());
  std::stable_sort(causes.begin(), causes.end(), [](const auto& left, const auto& right) {
    return left.second.count > right.second.count;
  });
  for (const auto& [id, cause] : causes) {
    text += fmt::format("{:>7}  {:<20} {} -> {}{}\n", with_commas(cause.count), printable(id),
                        client_name(cause.client), server_name(cause.target),
                        cause.other_ends ? ", and others" : "");
  }
  text += backend_lines(summary, settings_.width);
  if (summary.exchanges() == 0 && !summary.has_other_causes)
    text += "  inconclusive: no query or probe was seen\n";
  if (summary.count(Outcome::unknown) > 0) {
    text += "  unknown: the trace ended first, or part of the exchange could not be seen; --all lists them\n";
  }
  for (const auto& [label, words] : remarks_of(summary))
    text += wrapped(fmt::format("  {}: ", label), words, settings_.width);
  if (summary.command_status.value_or(0) != 0)
    text += fmt::format("  the command ended with status {}\n", *summary.command_status);
  return above_live_count(text);
}

}  // namespace dnstrace
