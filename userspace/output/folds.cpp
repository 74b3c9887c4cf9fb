#include "output/folds.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/lists.h"
#include "model/names.h"
#include "output/words.h"

namespace dnstrace {
namespace {

constexpr Duration kRepeatInterval = 5s;
// After this long without a repeat, the next one is news again.
constexpr Duration kFoldLifetime = 5min;
constexpr Duration kSearchInterval = 250ms;

// A fold is one failure as one client meets it at one place. The name asked, the port and the time may
// differ.
std::string circumstances_of(const Exchange& exchange) {
  if (!exchange.finding) return {};
  const Finding& finding = *exchange.finding;
  std::string key = fmt::format(
      "{} {} {} {} {} {} {} {} {} {}", exchange.incident, name_of(exchange.outcome), exchange.client.netns,
      exchange.client.pod + exchange.client.endpoint.address.to_string(),
      route_of(exchange) + join(exchange.nodes, " "), exchange.where.netns, name_of(exchange.where.leg),
      exchange.where.function, exchange.dns.rcode.value_or(0), exchange.probe.status.value_or(0));
  if (finding.evidence.empty()) return key;
  // The culprit comes first. Counts, client ports and the handles of rewritten rules make it no other.
  constexpr std::array<std::string_view, 8> kTelling{"table",   "chain",  "comment", "prefix",
                                                     "gateway", "device", "program", "name"};
  for (const auto& [name, value] : finding.evidence.front().fields) {
    if (const auto* text = std::get_if<std::string>(&value); text != nullptr && holds(kTelling, name))
      key += " " + *text;
  }
  return key;
}

std::pair<FailureKey, std::string> key_of(const Exchange& failure) {
  FailureKey key = FailureKey::of(failure);
  // It may hold a client's port, or the handle of a rule that was rewritten.
  key.confirm.clear();
  return {key, circumstances_of(failure)};
}

Exchange identity_of(const Exchange& failure) {
  Exchange identity;
  identity.id = failure.id;
  identity.kind = failure.kind;
  identity.outcome = failure.outcome;
  if (failure.finding)
    identity.finding = Finding{.cause = failure.finding->cause, .symptom = failure.finding->symptom};
  identity.ignored = failure.ignored;
  identity.client = failure.client;
  identity.target = failure.target;
  identity.backend = failure.backend;
  identity.where = failure.where;
  identity.nodes = failure.nodes;
  identity.incident = failure.incident;
  return identity;
}

}  // namespace

bool Folds::absorb(const Exchange& failure) {
  const auto known = folds_.find(key_of(failure));
  if (known == folds_.end()) return false;
  Repeats& repeats = known->second.repeats;
  repeats.first = repeats.count++ == 0 ? failure.start : std::min(repeats.first, failure.start);
  repeats.last = std::max(repeats.last, failure.start);
  return true;
}

std::vector<Folds::Repeats> Folds::begin(const Exchange& failure) {
  const bool is_full = folds_.size() >= kMostKinds;
  std::vector<Repeats> due = is_full ? take_all() : take_due(failure.start);
  if (is_full) folds_.clear();
  folds_[key_of(failure)] = {{identity_of(failure), 0, failure.start, failure.start}, failure.start};
  return due;
}

void Folds::take(Fold& fold, Time now, std::vector<Repeats>& taken) {
  if (fold.repeats.count == 0) return;
  taken.push_back(fold.repeats);
  fold.repeats.count = 0;
  fold.printed_at = now;
}

std::vector<Folds::Repeats> Folds::take_due(Time now) {
  std::vector<Repeats> taken;
  if (now - searched_at_ < kSearchInterval) return taken;
  searched_at_ = now;
  for (auto& [kind, fold] : folds_) {
    if (now - fold.printed_at >= kRepeatInterval) take(fold, now, taken);
  }
  std::erase_if(folds_, [&](const auto& entry) {
    return entry.second.repeats.count == 0 && now - entry.second.repeats.last > kFoldLifetime;
  });
  return taken;
}

std::vector<Folds::Repeats> Folds::take_all() {
  std::vector<Repeats> taken;
  for (auto& [kind, fold] : folds_) take(fold, fold.repeats.last, taken);
  return taken;
}

std::vector<Folds::Repeats> Folds::end(const Recovery& recovery) {
  std::vector<Repeats> taken = take_all();
  const std::string client = client_name(recovery.failure.client);
  std::erase_if(folds_, [&](const auto& entry) {
    const Exchange& failure = entry.second.repeats.of;
    return failure.cause() == recovery.failure.cause() && client_name(failure.client) == client;
  });
  return taken;
}

std::vector<Folds::Repeats> Folds::end(const Incident& incident) {
  // Another incident's count would read as this one's.
  std::vector<Repeats> taken;
  for (auto& [kind, fold] : folds_) {
    if (fold.repeats.of.incident == incident.id) take(fold, fold.repeats.last, taken);
  }
  std::erase_if(folds_, [&](const auto& entry) { return entry.second.repeats.of.incident == incident.id; });
  return taken;
}

}  // namespace dnstrace
