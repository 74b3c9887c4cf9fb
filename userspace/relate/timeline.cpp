#include "relate/timeline.h"

#include "model/failure_key.h"

namespace dnstrace {
namespace {

constexpr size_t kMostRuns = 1024;
constexpr Duration kJustBefore = 15s;
constexpr Duration kRunEndsAfter = 60s;

void give_changes(Exchange& failure, const std::vector<NodeChange>& changes) {
  failure.changes = changes;
  for (const NodeChange& change : changes) failure.caused_by.push_back(change.id);
}

}  // namespace

std::vector<NodeChange> Timeline::changes_before(const Exchange& failure) const {
  return changes_.between(failure.start - kJustBefore, failure.start, failure);
}

void Timeline::add(Exchange& exchange) {
  if (exchange.ignored || (runs_.empty() && !exchange.failed())) return;
  const Key key{exchange.kind, exchange.protocol, exchange.client.netns, exchange.target.endpoint};
  const auto known = runs_.find(key);
  if (!exchange.failed()) {
    if (known == runs_.end() || exchange.outcome != Outcome::answered ||
        exchange.start < known->second.last_failure)
      return;
    known->second.answered = std::min(known->second.answered.value_or(exchange.start), exchange.start);
    return;
  }
  if (known == runs_.end() && runs_.size() >= kMostRuns) return;
  Run& run = runs_[key];
  const bool is_alike = run.failures > 0 && FailureKey::of(run.sample) == FailureKey::of(exchange);
  // It was held for a retry, and a later failure has begun a run meanwhile.
  if (exchange.on_standby && run.failures > 0 && exchange.start < run.first_failure) {
    run.failures += is_alike ? 1 : 0;
    return give_changes(exchange, changes_before(exchange));
  }
  // Failures that come and go with nothing changed are one run.
  const bool broke_again = run.answered && *run.answered < exchange.start &&
                           !changes_.between(*run.answered, exchange.start, exchange).empty();
  if (!is_alike || broke_again) run = {exchange, 0, exchange.start, exchange.start};
  run.failures++;
  run.last_failure = std::max(run.last_failure, exchange.start);
  if (run.answered < run.last_failure) run.answered.reset();
  for (const Time time : exchange.answered_since) {
    if (time >= run.last_failure) run.answered = std::min(run.answered.value_or(time), time);
  }
  // Some changes are noticed a second late, so the first few failures each look again.
  if (run.failures == 1 || exchange.start - run.first_failure < 2s) {
    run.sample.changes = changes_.between(run.first_failure - kJustBefore, run.first_failure, exchange);
  }
  give_changes(exchange, run.sample.changes);
}

std::vector<Recovery> Timeline::take_recoveries(Time now, bool last_call) {
  std::vector<Recovery> recoveries;
  std::erase_if(runs_, [&](const auto& entry) {
    const Run& run = entry.second;
    if (!run.answered) return now - run.last_failure > kRunEndsAfter + timeout_;
    if (!last_call && now - *run.answered < timeout_ + 500ms) return false;
    // A connection is only evidence, and the failures that it caused recover with it.
    if (run.sample.kind == Kind::connection) return true;
    std::vector<NodeChange> changes = changes_.that_mended(run.sample, run.last_failure, *run.answered);
    if (!changes.empty()) recoveries.push_back({*run.answered, run.failures, run.sample, std::move(changes)});
    return true;
  });
  // A verdict may come two timeouts late, and its run lasts a while longer.
  changes_.forget_before(now - 2 * kRunEndsAfter - 3 * timeout_);
  return recoveries;
}

}  // namespace dnstrace
