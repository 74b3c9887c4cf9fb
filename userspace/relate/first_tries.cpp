#include "relate/first_tries.h"

namespace dnstrace {
namespace {

constexpr size_t kMostFirstTries = 4096;
constexpr size_t kMostRetries = 64;

// These name only the last thing that happened, and a path may show what led to it.
bool awaits_retry(const Exchange& failure) {
  constexpr auto kCauses =
      std::to_array<std::string_view>({"kernel-drop", "no-answer", "no-listener", "reply-not-translated"});
  return failure.on_standby && !failure.ignored && holds(kCauses, failure.cause());
}

// Standby cannot tell such a drop from that of a flood's spare copy.
bool is_hidden_on_standby(const Hop& hop) {
  return hop.step == Step::drop && is_spare_copy_drop(hop);
}

auto site_of(const Hop& hop) {
  return std::tie(hop.step, hop.leg, hop.netns, hop.function, hop.reason);
}

// All that was seen of the first try must be true of the other.
bool has_failed_alike(const Exchange& first, const Exchange& retry) {
  if (retry.start < first.start || retry.start - first.start > FirstTries::kRetryWithin * 2 ||
      retry.kind != first.kind || retry.protocol != first.protocol ||
      retry.client.netns != first.client.netns ||
      retry.client.endpoint.address != first.client.endpoint.address)
    return false;
  // A rule or a proxy may go by the name.
  const auto &asked = first.dns.question, &asked_again = retry.dns.question;
  if (asked && asked_again && !asked->same_as(*asked_again)) return false;
  const Hop &seen = first.where, &again = retry.where;
  const bool may_end_unseen = !ends_path(again.step) || is_hidden_on_standby(again);
  const bool is_lost_alike =
      retry.target.endpoint == first.target.endpoint && may_end_unseen && retry.outcome != Outcome::not_sent;
  if (first.outcome == Outcome::lost) return is_lost_alike && again.leg == seen.leg;
  if (is_drop_of_twin(seen) && is_lost_alike) return true;
  // Another node's client may have been seen only after NAT.
  return (retry.target.endpoint == first.target.endpoint || first.client.netns == 0) &&
         retry.backend.endpoint == first.backend.endpoint && site_of(again) == site_of(seen);
}

// Returns whether it did. `changes` came before the retry.
bool take_verdict_of(const Exchange& retry, const std::vector<NodeChange>& changes, Exchange& first) {
  if (!retry.finding || !has_failed_alike(first, retry)) return false;
  const bool was_mended = any_of(first.answered_since, [&](Time time) { return time < retry.start; });
  bool rules_changed = false;
  for (const NodeChange& change : changes) {
    if (change.earliest <= first.start) continue;
    // The change may be what the retry met. But rules are committed all day, so that alone shows little.
    if (change.object != "ruleset" || was_mended) return false;
    rules_changed = true;
  }
  const bool is_news = rules_changed || retry.cause() != first.cause();
  first.finding = retry.finding;
  first.outcome = retry.outcome;
  first.caused_by = {retry.id};
  if (!is_news) return true;
  first.finding->confidence = Confidence::inferred;
  first.finding->explanation += "; that is the verdict of a later try, since this one came on standby";
  if (rules_changed) first.finding->explanation += ", and some rules changed between the two";
  return true;
}

}  // namespace

Time FirstTries::holds_since() const {
  Time first = Time::max();
  for (const Held& held : held_) first = std::min(first, held.failure.start + timeout_);
  return first;
}

void FirstTries::note_answer(const Request& answered) {
  for (auto& [failure, wanted] : held_) {
    if (failure.answered_since.empty() && answered.mends(wanted)) failure.answered_since = {answered.time};
  }
}

void FirstTries::add(Exchange&& exchange) {
  if (!held_.empty() && exchange.is_answered()) note_answer(Request::of(exchange));
  if (!exchange.failed()) return output_(std::move(exchange));
  if (!exchange.on_standby) return add_traced_failure(std::move(exchange));
  if (!awaits_retry(exchange)) return output_(std::move(exchange));
  for (const Retry& retry : retries_) {
    if (take_verdict_of(retry.failure, retry.changes_before, exchange)) return output_(std::move(exchange));
  }
  if (held_.size() >= kMostFirstTries) return output_(std::move(exchange));
  const Request wanted = Request::wanted_by(exchange);
  on_hold_(held_.emplace_back(Held{std::move(exchange), wanted}).failure);
}

void FirstTries::add_traced_failure(Exchange&& failure) {
  // Its first try is not held until it has timed out.
  const bool may_be_early = may_be_drop_of_copy(failure.where) && retries_.size() < kMostRetries / 2;
  if (held_.empty() && !may_be_early) return output_(std::move(failure));
  const std::vector<NodeChange> changes = timeline_.changes_before(failure);
  std::list<Held> explained;
  for (auto next = held_.begin(); next != held_.end();) {
    const auto first = next++;
    if (take_verdict_of(failure, changes, first->failure)) explained.splice(explained.end(), held_, first);
  }
  if ((may_be_early || !explained.empty()) && retries_.size() < kMostRetries)
    retries_.push_back({failure, changes});
  output_(std::move(failure));
  for (Held& first : explained) output_(std::move(first.failure));
}

void FirstTries::on_tick(Time now, bool last_call) {
  const Time due = last_call ? Time::max() : now - kRetryWithin - timeout_ - kGrace;
  std::erase_if(retries_, [&](const Retry& retry) { return retry.failure.start < due; });
  for (auto next = held_.begin(); next != held_.end();) {
    const auto first = next++;
    if (first->failure.start >= due) continue;
    output_(std::move(first->failure));
    held_.erase(first);
  }
}

}  // namespace dnstrace
