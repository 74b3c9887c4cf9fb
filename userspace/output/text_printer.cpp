#include "output/text_printer.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "model/names.h"
#include "output/path_text.h"

namespace dnstrace {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

constexpr size_t kMostBackendsShown = 12;
constexpr Duration kChangeBurst = 10s;
constexpr uint64_t kMostChangesInBurst = 8;

std::string backend_lines(const Summary& summary) {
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
    text +=
        fmt::format("  {} {:<21} {} of {} answered", key.first == Kind::dns ? "backend" : "probed ",
                    key.second.to_string(), with_commas(backend.answered), with_commas(backend.exchanges));
    text += bad_answers_of(backend);
    if (!backend.pod.empty()) text += "   " + printable(backend.pod);
    if (!backend.next_hop.is_unspecified()) text += "   via " + backend.next_hop.to_string();
    if (const auto median = backend.latencies.percentile(50)) {
      text += fmt::format("   p50 {}  p99 {}", format_duration(*median),
                          format_duration(backend.latencies.percentile(99).value_or(*median)));
    }
    text += '\n';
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
  const time_t seconds = (time + settings_.wall_offset()).time_since_epoch() / 1s;
  tm parts{};
  localtime_r(&seconds, &parts);
  return fmt::format("{:02}:{:02}:{:02}", parts.tm_hour, parts.tm_min, parts.tm_sec);
}

std::string TextPrinter::on_node(const std::string& node) const {
  return settings_.names_nodes ? printable(node) + ": " : "";
}

std::string TextPrinter::headline(const Exchange& exchange) const {
  const bool alarming = exchange.failed() && !exchange.ignored;
  const bool well = !exchange.failed() && exchange.outcome != Outcome::unknown;
  return fmt::format(
      "{} {}  {}  {}{}", clock(exchange.start),
      paint(alarming ? kRed
            : well   ? kGreen
                     : kYellow,
            title_of(exchange) + (exchange.ignored ? " (ignored)" : "")),
      on_node(exchange.nodes.empty() ? "" : exchange.nodes.front()) + client_name(exchange.client),
      printable(subject_of(exchange)), exchange.retry_of ? " (retry)" : "");
}

std::string TextPrinter::path(const Exchange& exchange) const {
  const std::vector<PathLine> lines = describe_path(exchange, settings_.all_hops);
  size_t width = 0;
  for (const PathLine& line : lines) width = std::max(width, line.place.size());
  std::string text;
  for (const PathLine& line : lines) {
    const std::string words = printable(line.words);
    text += fmt::format("{:>8}  {:<{}} {}\n", format_offset(line.offset), line.place, width,
                        line.marks_loss ? paint(kRed, "x " + words) : "  " + words);
  }
  for (const std::string_view& function : exchange.stack)
    text +=
        fmt::format("  {:<7} {}\n", &function == exchange.stack.data() ? "stack" : "", printable(function));
  return text;
}

std::string TextPrinter::state(const StateListing& listing) {
  last_block_.reset();
  std::string text = fmt::format("\n{} state  {}{} of {}\n", clock(listing.time), on_node(listing.node),
                                 printable(listing.what), printable(listing.label));
  for (const std::string& line : listing.lines) text += fmt::format("  {}\n", printable(line));
  return text;
}

std::string TextPrinter::block(const Exchange& exchange) const {
  if (!exchange.finding) {
    std::string text = fmt::format("{}  to {}", headline(exchange), route_of(exchange));
    if (exchange.dns.rcode) text += "  " + dns_rcode_name(*exchange.dns.rcode);
    if (exchange.probe.status) text += fmt::format("  HTTP {}", *exchange.probe.status);
    if (exchange.latency) text += "  " + format_duration(*exchange.latency);
    if (exchange.doubt != Doubt::none) text += fmt::format("  ({})", name_of(exchange.doubt));
    return text + '\n' + (settings_.all_hops ? path(exchange) : "");
  }
  const Finding& finding = *exchange.finding;
  // A server's own error has nothing to do with the path.
  const bool shows_path = settings_.all_hops || finding.cause != "server-error";
  return fmt::format(
      "\n{}\n         to {}\n{}  cause   {}{}: {}\n{}  confirm {}\n  fix     {}\n", headline(exchange),
      route_of(exchange), shows_path ? path(exchange) : "", paint(kBold, printable(finding.cause)),
      finding.confidence == Confidence::inferred ? " (inferred)" : "", printable(finding.explanation),
      changes_before(exchange.changes, exchange.start), printable(finding.confirm), printable(finding.fix));
}

std::string TextPrinter::changes_before(const std::vector<NodeChange>& changes, Time time) const {
  std::string text;
  for (const NodeChange& change : changes) {
    const Duration gap = time - change.time;
    text += fmt::format("  after   {} ({} before)\n", words_of(change),
                        gap < 100ms ? "just" : format_duration(gap));
  }
  return text;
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
  std::string text = flush_changes(change.time, kChangeBurst);
  if (changes_in_burst_++ == 0) change_burst_at_ = change.time;
  if (changes_in_burst_ <= kMostChangesInBurst) {
    text += fmt::format("{} {}  {}\n", clock(change.time), paint(kYellow, "change"),
                        on_node(change.node) + words_of(change));
    last_block_.reset();
  }
  return above_live_count(text);
}

std::string TextPrinter::recovery(const Recovery& recovery) {
  const std::string text = repeat_lines(folds_.end(recovery));
  last_block_.reset();
  return above_live_count(fmt::format(
      "{}\n{} {}  {} to {} is answered again ({} with {})\n{}", text, clock(recovery.time),
      paint(kGreen, "RECOVERED"), client_name(recovery.failure.client), server_name(recovery.failure.target),
      counted(recovery.failures, "failure", "failures"), printable(recovery.failure.finding->cause),
      changes_before(recovery.changes, recovery.time)));
}

std::string TextPrinter::above_live_count(std::string text) {
  if (text.empty() || live_count_.empty()) return text;
  live_count_.clear();
  return std::string(kClearLine) + text;
}

std::string TextPrinter::exchange(const Exchange& exchange) {
  if (!exchange.finding) {
    last_block_.reset();
    return above_live_count(block(exchange));
  }
  if (folds_.absorb(exchange)) return {};
  const std::string text = repeat_lines(folds_.begin(exchange));
  last_block_ = exchange.id;
  return above_live_count(text + block(exchange));
}

std::string TextPrinter::repeat_lines(std::vector<Folds::Repeats> due) {
  std::stable_partition(due.begin(), due.end(), [&](const auto& each) { return each.of.id == last_block_; });
  std::string text;
  for (const auto& [of, count, first, last] : due) {
    const bool is_reply = of.outcome != Outcome::answered && of.where.leg == Leg::reply;
    const std::string about = fmt::format("{}, {} to {}{}", printable(of.cause()), client_name(of.client),
                                          route_of(of), is_reply ? ", on the way back" : "");
    text += fmt::format("{} {}, {}\n", clock(last), of.id == last_block_ ? "same" : about,
                        counted(count, "more time", "more times"));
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
  text += flush_changes(now, Duration::min()) + '\n' + paint(kBold, totals_of(summary)) + '\n';
  std::vector<std::pair<std::string_view, CauseTotals>> causes(summary.causes.begin(), summary.causes.end());
  std::stable_sort(causes.begin(), causes.end(), [](const auto& left, const auto& right) {
    return left.second.count > right.second.count;
  });
  for (const auto& [id, cause] : causes) {
    text += fmt::format("{:>7}  {:<20} {} -> {}{}\n", with_commas(cause.count), printable(id),
                        client_name(cause.client), server_name(cause.target),
                        cause.other_ends ? ", and others" : "");
  }
  text += backend_lines(summary);
  if (summary.exchanges() == 0) text += "  inconclusive: no query or probe was seen\n";
  if (summary.count(Outcome::unknown) > 0) {
    text += "  unknown: the trace ended first, or part of the exchange could not be seen; --all lists them\n";
  }
  for (const std::string& spot : summary.not_seen()) text += fmt::format("  not seen: {}\n", printable(spot));
  for (const std::string& advice : summary.advice) text += fmt::format("  advice: {}\n", printable(advice));
  if (summary.command_status.value_or(0) != 0)
    text += fmt::format("  the command ended with status {}\n", *summary.command_status);
  return above_live_count(text);
}

}  // namespace dnstrace
