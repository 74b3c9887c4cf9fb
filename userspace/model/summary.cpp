#include "model/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "model/selection.h"

namespace dnstrace {

// Up to 16 us each microsecond has a bucket; past that, each doubling has eight.
void LatencyHistogram::add(Duration latency, uint64_t count) {
  const auto micros = static_cast<uint64_t>(std::max<int64_t>(microseconds(latency), 0));
  const size_t shift = std::max<size_t>(std::bit_width(micros), 4) - 4;
  counts_[std::min(shift * kStepsPerDoubling + (micros >> shift), counts_.size() - 1)] += count;
  total_ += count;
}

Duration LatencyHistogram::middle_of(size_t bucket) {
  const size_t shift = std::max<size_t>(bucket / kStepsPerDoubling, 1) - 1;
  const uint64_t lowest = (bucket - shift * kStepsPerDoubling) << shift;
  return std::chrono::microseconds(lowest + (uint64_t{1} << shift) / 2);
}

std::vector<LatencyBucket> LatencyHistogram::buckets() const {
  std::vector<LatencyBucket> filled;
  for (size_t bucket = 0; bucket < counts_.size(); bucket++) {
    if (counts_[bucket] > 0) filled.push_back({middle_of(bucket), counts_[bucket]});
  }
  return filled;
}

std::optional<Duration> LatencyHistogram::percentile(unsigned percent) const {
  uint64_t seen = 0;
  for (const auto& [latency, count] : buckets()) {
    seen += count;
    if (seen * 100 >= total_ * percent) return latency;
  }
  return std::nullopt;
}

BackendTotals* Summary::row_for(Kind kind, const Endpoint& backend, uint64_t count) {
  if (backends.size() < kMostBackends || backends.contains({kind, backend}))
    return &backends[{kind, backend}];
  unlisted += count;
  return nullptr;
}

void Summary::add(const HealthyTotals& totals) {
  (totals.kind == Kind::dns ? queries : probes) += totals.count;
  outcomes[totals.outcome] += totals.count;
  if (totals.rcode) rcodes[*totals.rcode] += totals.count;
  BackendTotals* row = row_for(totals.kind, totals.backend, totals.count);
  if (row == nullptr) return;
  BackendTotals& backend = *row;
  backend.exchanges += totals.count;
  backend.answered += totals.count;
  if (!totals.pod.empty()) backend.pod = totals.pod;
  if (!totals.next_hop.is_unspecified()) backend.next_hop = totals.next_hop;
  for (const auto& [latency, count] : totals.latencies) backend.latencies.add(latency, count);
}

void Summary::expect(const std::vector<IgnoredCause>& failures) {
  for (const IgnoredCause& failure : failures) expectations.push_back({failure});
}

std::vector<std::string> Summary::unmet_expectations() const {
  std::vector<std::string> unmet;
  for (const Expectation& each : expectations) {
    if (each.count == 0) add_once(unmet, each.failure.to_string());
  }
  return unmet;
}

void Summary::add(const Exchange& exchange) {
  if (exchange.kind == Kind::connection) return;
  (exchange.kind == Kind::dns ? queries : probes)++;
  outcomes[exchange.outcome]++;
  if (exchange.dns.rcode) rcodes[*exchange.dns.rcode]++;
  if (exchange.finding) {
    failed++;
    if (exchange.ignored) ignored++;
    for (Expectation& each : expectations) each.count += has_cause(exchange, each.failure) ? 1 : 0;
    CauseTotals& cause = causes[exchange.finding->cause];
    if (cause.count++ == 0) {
      cause.client = exchange.client;
      cause.target = exchange.target;
    }
    cause.other_ends |= cause.client.endpoint.address != exchange.client.endpoint.address ||
                        cause.target.endpoint != exchange.target.endpoint;
  }

  if (exchange.outcome == Outcome::unknown) {
    doubts[exchange.doubt]++;
    return;
  }
  if (exchange.ended_at_service()) return;
  BackendTotals* row = row_for(exchange.kind, exchange.backend.endpoint, 1);
  if (row == nullptr) return;
  BackendTotals& backend = *row;
  backend.exchanges++;
  if (!exchange.backend.pod.empty() && backend.pod != exchange.backend.pod)
    backend.pod = exchange.backend.pod;
  // The way that works says where the backend is. A failure may have taken a wrong one.
  if (!exchange.next_hop.is_unspecified() && (backend.answered == 0 || exchange.outcome == Outcome::answered))
    backend.next_hop = exchange.next_hop;
  if (exchange.outcome == Outcome::answered || exchange.outcome == Outcome::abandoned) {
    backend.answered++;
    if (exchange.failed() && !exchange.ignored) backend.bad_answers++;
  }
  if (exchange.latency) backend.latencies.add(*exchange.latency);
}

std::map<Address, NextHopTotals> Summary::next_hops() const {
  std::map<Address, NextHopTotals> totals;
  for (const auto& [key, backend] : backends) {
    if (key.first != Kind::dns || backend.next_hop.is_unspecified()) continue;
    NextHopTotals& sum = totals[backend.next_hop];
    sum = {sum.backends + 1, sum.exchanges + backend.exchanges, sum.answered + backend.answered};
  }
  return totals;
}

void Summary::add_of_other_cause(const Exchange& exchange) {
  exchange.outcome == Outcome::unknown ? void(doubts[exchange.doubt]++) : void(has_other_causes = true);
}

bool Summary::is_inconclusive() const {
  // Any trace of a busy node ends in the middle of some exchanges.
  const auto hides_something = [](const auto& entry) { return entry.first > Doubt::trace_ended; };
  return (exchanges() == count(Outcome::unknown) && !has_other_causes) || lost_events > 0 || is_partial ||
         any_of(doubts, hides_something);
}

std::vector<std::string> Summary::not_seen() const {
  constexpr auto kReasons = std::to_array<std::pair<Doubt, std::string_view>>(
      {{Doubt::hook_skipped, "the kernel skipped a hook that may have shown it"},
       {Doubt::out_of_sight,
        "each went where no hook follows, such as to a queue or a program that kept it"}});
  std::vector<std::string> all = blind_spots;
  for (const auto& [doubt, reason] : kReasons) {
    if (const auto found = doubts.find(doubt); found != doubts.end())
      all.push_back(
          fmt::format("the end of {}: {}", counted(found->second, "exchange", "exchanges"), reason));
  }
  if (unlisted > 0) {
    all.push_back(fmt::format("the backends of {}: the table holds the first {} (they are in the totals)",
                              counted(unlisted, "exchange", "exchanges"), with_commas(kMostBackends)));
  }
  return all;
}

uint64_t Summary::count(Outcome outcome) const {
  const auto found = outcomes.find(outcome);
  return found == outcomes.end() ? 0 : found->second;
}

}  // namespace dnstrace
