#include "relate/incidents.h"

#include <fmt/core.h>

#include <utility>

#include "diagnose/catalogue.h"
#include "relate/dependencies.h"

namespace dnstrace {
namespace {

constexpr Duration kLinkLasts = kBetweenApiTries;
constexpr Duration kRelapseWithin = 2min;
constexpr Duration kQuietFor = 5min;
// For a failure that is judged late, and a change that is noticed late.
constexpr Duration kLateNews = 2s;
// A fault that comes and goes has to stay away for this many of its longest lulls.
constexpr int kLullsToEnd = 3;
constexpr Duration kRootGoesStale = 30s;
// Linux may send no more than one a second, so a shorter silence means nothing.
constexpr Duration kBetweenIcmpErrors = 2s;
constexpr size_t kMostSymptoms = 1024;

bool shows_culprit_better(const Exchange& failure, const Exchange& root) {
  const auto merit = [](const Exchange& each) {
    return std::tuple(!each.ignored, -cause_with_id(each.cause()).rank,
                      each.finding && each.finding->confidence == Confidence::observed,
                      each.dns.question.has_value());
  };
  return merit(failure) > merit(root);
}

void set_root(Exchange& root, const Exchange& failure) {
  root = failure;
  root.frames = std::vector<Frame>();
}

// One server or next hop may fail in one way and then in another, and the verdict must be about the present.
void reconsider(Exchange& root, Time& seen_at, const Exchange& failure) {
  const Duration unseen_for = failure.start - seen_at;
  const bool refuses_no_more =
      failure.protocol == root.protocol && failure.backend.endpoint == root.backend.endpoint &&
      (root.cause() == "no-listener" ? failure.outcome != Outcome::dropped && unseen_for > 0s
                                     : root.cause() == "rejected-outside" && unseen_for > kBetweenIcmpErrors);
  const bool has_moved_on =
      failure.cause() != root.cause() && !failure.ignored && (refuses_no_more || unseen_for > kRootGoesStale);
  if (has_moved_on || shows_culprit_better(failure, root)) set_root(root, failure);
  if (failure.cause() == root.cause()) seen_at = std::max(seen_at, failure.start);
}

}  // namespace

void Incidents::add(const NodeChange& change) {
  changes_.add(change);
  if (change.object == "ruleset") rules_changed_at_ = std::max(rules_changed_at_, change.time);
}

Incidents::Tracked* Incidents::find(Handle handle) {
  const auto found = tracked_.find(handle);
  return found != tracked_.end() ? &found->second : nullptr;
}

const Incidents::Added* Incidents::root_of(const Exchange& failure) {
  for (const RecordId id : failure.caused_by) {
    for (const Recent* recent : {&recent_queries_, &recent_others_}) {
      const Added& added = (*recent)[id % recent->size()];
      const Tracked* root = added.id == id ? find(added.handle) : nullptr;
      if (root != nullptr && root->incident.merged_into == 0) return &added;
    }
  }
  return nullptr;
}

Incidents::Tracked* Incidents::with_culprit(const CulpritKey& culprit, Time time) {
  if (const auto known = by_culprit_.find(culprit.whole()); known != by_culprit_.end()) {
    Tracked& tracked = tracked_.at(known->second);
    const Incident& incident = tracked.incident;
    const bool is_relapse = incident.end == Incident::End::answered && incident.ended_after.empty() &&
                            time - incident.ended < kRelapseWithin;
    if (incident.is_open() || time <= incident.ended || is_relapse) return &tracked;
  }
  if (!culprit.has_comment) return nullptr;
  for (auto& [handle, tracked] : tracked_) {
    if (!tracked.incident.is_open() || tracked.culprit.identity != culprit.identity ||
        rules_changed_at_ < tracked.incident.last_seen)
      continue;
    by_culprit_.erase(std::exchange(tracked.culprit, culprit).whole());
    by_culprit_[culprit.whole()] = handle;
    return &tracked;
  }
  return nullptr;
}

Incidents::Tracked& Incidents::open(const Exchange& failure, CulpritKey culprit, bool counts) {
  if (open_ >= kMostOpen) {
    lumped_++;
    culprit = {std::string(cause_with_id(failure.cause()).id)};
    if (Tracked* lump = with_culprit(culprit, failure.start)) return *lump;
  }
  const Handle handle = ++last_handle_;
  open_++;
  by_culprit_[culprit.whole()] = handle;
  Tracked& tracked = tracked_[handle] = {handle, {}, std::move(culprit), failure.start};
  tracked.incident.first_seen = tracked.incident.last_seen = failure.start;
  set_root(tracked.incident.root, failure);
  tracked.root_counts = counts;
  return tracked;
}

// A server also fails from its cache, and between its tries, where no root is seen.
void Incidents::follow_from(Tracked& root, const CulpritKey& symptom, Time time) {
  if (symptoms_.size() >= kMostSymptoms) symptoms_.clear();
  symptoms_[symptom.whole()] = {root.handle, time};
  Tracked* earlier = with_culprit(symptom, time);
  if (earlier == nullptr || earlier == &root || !earlier->incident.is_open() ||
      earlier->incident.first_seen < root.incident.first_seen - kLinkLasts ||
      any_of(root.incident.began_after,
             [&](const NodeChange& change) { return change.earliest > earlier->incident.first_seen; }))
    return;
  Incident& merged = earlier->incident;
  if (merged.id == 0) return erase(earlier->handle);
  if (root.incident.id == 0) {
    root.incident.id = ++last_id_;
    root.has_news = true;
  }
  root.incident.absorb(merged);
  victims_.move(earlier->handle, root.handle);
  by_culprit_.erase(earlier->culprit.whole());
  merged.end = Incident::End::merged;
  merged.ended = time;
  merged.merged_into = root.incident.id;
  earlier->has_news = true;
  open_--;
}

void Incidents::reconsider_root(Tracked& tracked, const Exchange& failure, bool counts) {
  // What a filter hides must not speak for what it keeps.
  if (tracked.root_counts && !counts) return;
  if (counts && !std::exchange(tracked.root_counts, true)) set_root(tracked.incident.root, failure);
  reconsider(tracked.incident.root, tracked.root_seen_at, failure);
}

void Incidents::reconsider_hidden_root(Tracked& tracked, const Exchange& failure) {
  Exchange& hidden = tracked.hidden_root ? *tracked.hidden_root : tracked.hidden_root.emplace(failure);
  reconsider(hidden, tracked.hidden_root_seen_at, failure);
  // It will be weighed against the root by its time, so the latest of its cause stands for it.
  if (hidden.cause() == failure.cause() && !shows_culprit_better(hidden, failure)) set_root(hidden, failure);
}

void Incidents::let_hidden_root_speak(Tracked& tracked) {
  tracked.root_counts = true;
  const std::optional<Exchange> hidden = std::exchange(tracked.hidden_root, std::nullopt);
  if (hidden) reconsider(tracked.incident.root, tracked.root_seen_at, *hidden);
}

void Incidents::note_failure(Tracked& tracked, const Exchange& failure) {
  Incident& incident = tracked.incident;
  if (!incident.is_open() && failure.start <= incident.ended) return;
  if (!incident.is_open()) {
    incident.end = Incident::End::none;
    incident.ended_after.clear();
    incident.relapses++;
    tracked.has_news = true;
    open_++;
  }
  if (tracked.answered && *tracked.answered < failure.start) {
    tracked.longest_lull = std::max(tracked.longest_lull, failure.start - tracked.incident.last_seen);
    tracked.answered.reset();
    tracked.recovered_after.clear();
  }
  tracked.incident.first_seen = std::min(tracked.incident.first_seen, failure.start);
  tracked.incident.last_seen = std::max(tracked.incident.last_seen, failure.start);
  victims_.add(tracked.handle, failure);
  for (const Time time : failure.answered_since) note_answer(tracked, time);
  for (const Time time : answers_since(failure)) note_answer(tracked, time);
}

void Incidents::add_failure(Exchange& failure, bool counts) {
  const CulpritKey culprit = CulpritKey::of(failure);
  const Added* const cited = root_of(failure);
  const bool cites_root = cited != nullptr;
  Tracked* tracked = cites_root ? find(cited->handle) : nullptr;
  if (cites_root) {
    if (counts && !cited->counts) let_hidden_root_speak(*tracked);
    follow_from(*tracked, culprit, failure.start);
  } else if (tracked = with_culprit(culprit, failure.start); tracked != nullptr) {
    reconsider_root(*tracked, failure, counts);
  } else if (const auto link = symptoms_.find(culprit.whole());
             link != symptoms_.end() && failure.start - link->second.time < kLinkLasts) {
    tracked = find(link->second.handle);
    // The server has worked since, so this may well be another fault.
    if (tracked != nullptr && tracked->answered && *tracked->answered < failure.start) tracked = nullptr;
  }
  // What no longer cites a root that has been mended has a cause of its own.
  if (tracked == nullptr || (!cites_root && tracked->culprit.identity != culprit.identity &&
                             !tracked->incident.is_open() && failure.start > tracked->incident.ended))
    tracked = &open(failure, culprit, counts);

  if (!counts && tracked->culprit.identity == culprit.identity) reconsider_hidden_root(*tracked, failure);

  Incident& incident = tracked->incident;
  for (const Handle handle :
       reached_server(failure) ? victims_.passed_by(Request::of(failure)) : std::vector<Handle>()) {
    if (handle != tracked->handle) note_answer(tracked_.at(handle), failure.start);
  }
  // A first try is reported after its retry, and what changed between them began nothing.
  if (failure.on_standby && failure.start < incident.first_seen &&
      any_of(incident.began_after, [&](const NodeChange& change) { return change.earliest > failure.start; }))
    incident.began_after = failure.changes;
  note_failure(*tracked, failure);

  // Some changes are noticed a second late.
  if (incident.began_after.empty() && failure.start - tracked->incident.first_seen < kLateNews &&
      tracked->culprit.identity == culprit.identity)
    incident.began_after = failure.changes;
  if (const auto partial = CulpritKey::seen_from_one_node(failure))
    follow_from(*tracked, *partial, failure.start);
  // A first try that no retry explained in time.
  if (failure.on_standby) standby_failure_at_ = std::max(standby_failure_at_, failure.start);
  if (!failure.on_standby && failure.start - kLinkLasts < standby_failure_at_ &&
      (failure.where.step == Step::drop || failure.outcome == Outcome::left_node))
    follow_from(*tracked, CulpritKey::seen_on_standby(failure), failure.start);
  Recent& recent = failure.kind == Kind::dns ? recent_queries_ : recent_others_;
  recent[failure.id % recent.size()] = {failure.id, tracked->handle, counts};
  if (counts) {
    if (incident.id == 0) incident.id = ++last_id_;
    tracked->has_news |= incident.exchanges == 0 || (incident.is_ignored() && !failure.ignored);
    incident.count(failure);
  }
  failure.incident = incident.id;
}

RecordId Incidents::current_id(const Exchange& failure) {
  const Recent& recent = failure.kind == Kind::dns ? recent_queries_ : recent_others_;
  const Added& added = recent[failure.id % recent.size()];
  const Tracked* tracked = added.id == failure.id ? find(added.handle) : nullptr;
  if (tracked == nullptr) return failure.failed() ? failure.incident : 0;
  return tracked->incident.merged_into != 0 ? tracked->incident.merged_into : tracked->incident.id;
}

// Returns whether it brings the end nearer.
bool Incidents::note_answer(Tracked& tracked, Time time) {
  if (time < tracked.incident.last_seen) return false;
  const Duration needed = tracked.longest_lull * kLullsToEnd;
  const bool is_news = !tracked.answered || (tracked.last_answer - tracked.incident.last_seen < needed &&
                                             time - tracked.incident.last_seen >= needed);
  tracked.answered = std::min(tracked.answered.value_or(time), time);
  tracked.last_answer = std::max(tracked.last_answer, time);
  return is_news;
}

bool Incidents::add_answer(const Request& answered) {
  answers_.add(answered);
  bool is_news = false;
  for (const Handle handle : victims_.mended_by(answered))
    is_news |= note_answer(tracked_.at(handle), answered.time);
  return is_news;
}

void Incidents::add(const Recovery& recovery, bool stands_for_answer) {
  for (const Handle handle : victims_.on_flow(Request::of(recovery.failure).flow)) {
    Tracked& tracked = tracked_.at(handle);
    if (recovery.time < tracked.incident.last_seen) continue;
    tracked.recovered_after = recovery.changes;
    if (stands_for_answer) tracked.answered = tracked.last_answer = recovery.time;
  }
}

void Incidents::end_if_over(Tracked& tracked, Time now, bool last_call) {
  Incident& incident = tracked.incident;
  const bool is_quiet = now - tracked.incident.last_seen >= kQuietFor + timeout_;
  const bool has_stayed_away =
      tracked.answered && (last_call || now - *tracked.answered >= timeout_ + kLateNews) &&
      tracked.last_answer - tracked.incident.last_seen >= tracked.longest_lull * kLullsToEnd;
  if (!is_quiet && !has_stayed_away) return;
  incident.end = tracked.answered ? Incident::End::answered : Incident::End::quiet;
  incident.ended = tracked.answered.value_or(tracked.incident.last_seen);
  if (tracked.answered)
    incident.ended_after = changes_.that_mended(incident.root, tracked.incident.last_seen, incident.ended);
  if (incident.ended_after.empty()) incident.ended_after = std::move(tracked.recovered_after);
  tracked.has_news = true;
  victims_.forget(tracked.handle);
  open_--;
}

void Incidents::erase(Handle handle) {
  const auto entry = tracked_.extract(handle);
  const auto known = by_culprit_.find(entry.mapped().culprit.whole());
  if (known != by_culprit_.end() && known->second == handle) by_culprit_.erase(known);
  victims_.forget(handle);
  open_ -= entry.mapped().incident.is_open() ? 1 : 0;
}

// Pods that start and stop make ignored ones all day, and must not push the others out.
void Incidents::forget_oldest_ended() {
  const auto worth = [](const auto& entry) {
    const Incident& incident = entry.second.incident;
    return std::tuple(incident.is_open(), !incident.is_ignored(), incident.ended);
  };
  const auto least =
      std::min_element(tracked_.begin(), tracked_.end(),
                       [&](const auto& left, const auto& right) { return worth(left) < worth(right); });
  forgotten_ += least->second.incident.is_ignored() ? 0 : 1;
  erase(least->first);
}

std::vector<Incident> Incidents::take_news(Time now, bool last_call) {
  std::vector<Incident> news;
  std::vector<Handle> merged;
  const auto tell = [&](Tracked& tracked) {
    if (std::exchange(tracked.has_news, false) && tracked.incident.id != 0) news.push_back(tracked.incident);
  };
  for (auto& [handle, tracked] : tracked_) {
    tell(tracked);
    if (tracked.incident.is_open()) end_if_over(tracked, now, last_call);
    tell(tracked);
    if (tracked.incident.end == Incident::End::merged) merged.push_back(handle);
  }
  for (const Handle handle : merged) erase(handle);
  while (tracked_.size() - open_ > kMostEnded) forget_oldest_ended();
  // No open incident has been quiet for so long.
  changes_.forget_before(now - kQuietFor - 2 * timeout_);
  return news;
}

std::vector<const Incident*> Incidents::all() const {
  std::vector<const Incident*> incidents;
  for (const auto& [handle, tracked] : tracked_) {
    if (tracked.incident.id != 0 && tracked.incident.merged_into == 0) incidents.push_back(&tracked.incident);
  }
  std::stable_sort(incidents.begin(), incidents.end(), [](const Incident* left, const Incident* right) {
    const auto harm = [](const Incident* each) {
      return std::pair(each->exchanges - each->ignored_exchanges, each->exchanges);
    };
    return harm(left) > harm(right);
  });
  return incidents;
}

void Incidents::fill(Summary& summary) const {
  for (const Incident* incident : all()) summary.incidents.push_back(*incident);
  if (lumped_ > 0) {
    summary.blind_spots.push_back(
        fmt::format("the culprits of {}: past {} open incidents, failures are grouped by cause alone",
                    counted(lumped_, "failure", "failures"), kMostOpen));
  }
  if (forgotten_ > 0) {
    summary.blind_spots.push_back(fmt::format("{} in the summary, which keeps the last {} that ended",
                                              counted(forgotten_, "incident", "incidents"), kMostEnded));
  }
}

}  // namespace dnstrace
