#include "relate/change_log.h"

#include "base/lists.h"
#include "diagnose/catalogue.h"

namespace dnstrace {
namespace {

constexpr size_t kMostChanges = 2048;
constexpr size_t kMostShown = 6;
constexpr Duration kVeryNear = 5s;
// A daemon's restart takes longer to be felt.
constexpr Duration kBeforeForProcess = 60s;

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

bool is_on_its_node(const NodeChange& change, const Exchange& failure) {
  return failure.evidence("nodes") != nullptr ? holds(failure.nodes, change.node)
                                              : change.node == failure.node_of(failure.where);
}

// A change off the failure's own path counts only if it is rare, and very near in time or may have caused a
// restart.
bool may_bear_on(const NodeChange& change, const Exchange& failure, Duration lead) {
  if (!is_on_its_node(change, failure)) return false;
  if (change.object == "ruleset") return cause_of(failure).follows_rule_changes;
  if (change.prefix && (change.prefix->contains(failure.backend.endpoint.address) ||
                        change.prefix->contains(failure.client.endpoint.address)))
    return true;
  if (!change.device.empty() && names_device(failure, change)) return true;
  return !change.routine && change.object != "route" &&
         (lead < kVeryNear || cause_of(failure).follows_restarts);
}

}  // namespace

void ChangeLog::add(const NodeChange& change) {
  if (change.object == kStandbyObject) return;
  if (changes_.size() >= kMostChanges) {
    // Pod churn must not push the rare changes out.
    const auto routine = std::find_if(changes_.begin(), changes_.begin() + kMostChanges / 2,
                                      [](const NodeChange& each) { return each.routine; });
    changes_.erase(routine->routine ? routine : changes_.begin());
  }
  changes_.push_back(change);
}

void ChangeLog::forget_before(Time time) {
  while (!changes_.empty() && changes_.front().time < time) changes_.pop_front();
}

std::vector<NodeChange> ChangeLog::between(Time from, Time until, const Exchange& failure) const {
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

std::vector<NodeChange> ChangeLog::that_mended(const Exchange& failure, Time last_failure,
                                               Time answered) const {
  std::vector<NodeChange> changes = between(last_failure, answered, failure);
  std::erase_if(changes, [&](const NodeChange& change) {
    return change.time < last_failure ||
           any_of(failure.changes, [&](const NodeChange& cause) { return cause.id == change.id; });
  });
  return changes;
}

}  // namespace dnstrace
