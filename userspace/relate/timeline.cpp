#include "relate/timeline.h"

#include "base/lists.h"
#include "diagnose/catalogue.h"
#include "model/failure_key.h"

namespace dnstrace {
namespace {

constexpr size_t kMostChanges = 2048;
constexpr size_t kMostRuns = 1024;
constexpr size_t kMostShown = 6;
constexpr Duration kVeryNear = 5s;
constexpr Duration kJustBefore = 15s;
// A daemon's restart takes longer to be felt.
constexpr Duration kBeforeForProcess = 60s;
constexpr Duration kRunEndsAfter = 60s;

const Cause& cause_of(const Exchange& failure) {
  return cause_with_id(failure.cause());
}

bool names_device(const Exchange& failure, const NodeChange& change) {
  const auto in_evidence = [&](const Evidence& evidence) {
    return any_of(evidence.fields, [&](const auto& field) {
      return field.first == "device" && field.second == Evidence::Value(change.device);
    });
  };
  return any_of(failure.finding->evidence, in_evidence) || any_of(failure.hops, [&](const Hop& hop) {
           return hop.netns == change.netns && hop.device.view() == change.device;
         });
}

// A change off the failure's own path counts only if it is rare, and very near in time or may have caused a
// restart.
bool may_bear_on(const NodeChange& change, const Exchange& failure, Duration lead) {
  if (change.object == "ruleset") return cause_of(failure).follows_rule_changes;
  if (change.prefix && (change.prefix->contains(failure.backend.endpoint.address) ||
                        change.prefix->contains(failure.client.endpoint.address)))
    return true;
  if (!change.device.empty() && names_device(failure, change)) return true;
  return !change.routine && change.object != "route" &&
         (lead < kVeryNear || cause_of(failure).follows_restarts);
}

}  // namespace

void Timeline::add(const NodeChange& change) {
  if (changes_.size() >= kMostChanges) {
    // Pod churn must not push the rare changes out.
    const auto routine = std::find_if(changes_.begin(), changes_.begin() + kMostChanges / 2,
                                      [](const NodeChange& each) { return each.routine; });
    changes_.erase(routine->routine ? routine : changes_.begin());
  }
  changes_.push_back(change);
}

std::vector<NodeChange> Timeline::changes_between(Time from, Time until, const Exchange& failure) const {
  std::vector<NodeChange> found;
  for (auto change = changes_.rbegin(); change != changes_.rend() && found.size() < kMostShown; ++change) {
    const Time earliest = change->object == "process" ? std::min(from, until - kBeforeForProcess) : from;
    if (change->time < earliest || change->earliest > until ||
        !may_bear_on(*change, failure, until - change->time))
      continue;
    if (change->object != "ruleset" ||
        !any_of(found, [](const NodeChange& each) { return each.object == "ruleset"; }))
      found.push_back(*change);
  }
  std::sort(found.begin(), found.end(), [](const NodeChange& left, const NodeChange& right) {
    return std::pair(left.time, left.id) < std::pair(right.time, right.id);
  });
  return found;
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
  // Failures that come and go with nothing changed are one run.
  const bool broke_again = run.answered && *run.answered < exchange.start &&
                           !changes_between(*run.answered, exchange.start, exchange).empty();
  const bool is_alike = run.failures > 0 && FailureKey::of(run.sample) == FailureKey::of(exchange);
  if (!is_alike || broke_again) run = {exchange, 0, exchange.start, exchange.start};
  run.failures++;
  run.last_failure = std::max(run.last_failure, exchange.start);
  if (run.answered < run.last_failure) run.answered.reset();
  // Some changes are noticed a second late, so the first few failures each look again.
  if (run.failures == 1 || exchange.start - run.first_failure < 2s) {
    run.sample.changes = changes_between(run.first_failure - kJustBefore, run.first_failure, exchange);
  }
  exchange.changes = run.sample.changes;
  for (const NodeChange& change : exchange.changes) exchange.caused_by.push_back(change.id);
}

std::vector<Recovery> Timeline::take_recoveries(Time now, bool last_call) {
  std::vector<Recovery> recoveries;
  std::erase_if(runs_, [&](const auto& entry) {
    const Run& run = entry.second;
    if (!run.answered) return now - run.last_failure > kRunEndsAfter + timeout_;
    if (!last_call && now - *run.answered < timeout_ + 500ms) return false;
    std::vector<NodeChange> changes = changes_between(run.last_failure, *run.answered, run.sample);
    std::erase_if(changes, [&](const NodeChange& change) {
      return change.time < run.last_failure ||
             any_of(run.sample.changes, [&](const NodeChange& cause) { return cause.id == change.id; });
    });
    if (!changes.empty()) recoveries.push_back({*run.answered, run.failures, run.sample, std::move(changes)});
    return true;
  });
  return recoveries;
}

}  // namespace dnstrace
