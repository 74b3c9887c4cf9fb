#include "check/verdicts.h"

#include "base/lists.h"

namespace dnstrace {
namespace {

constexpr size_t kMostOthers = 4096;
// Far from the ids of the tracer's exchanges and changes.
constexpr RecordId kFirstUntracedId = 1000000000;

}  // namespace

void CheckVerdicts::add(const Exchange& exchange) {
  for (size_t i = 0; i < clients_.size(); i++) {
    const Check& check = clients_[i].check();
    if (exchange.client.netns != check.netns || exchange.client.endpoint.port != clients_[i].port() ||
        exchange.protocol != check.protocol || exchange.target.endpoint != check.target.endpoint)
      continue;
    traced_[i].push_back(exchange);
    return;
  }
  if (!exchange.failed()) return;
  if (other_failures_.size() >= kMostOthers) other_failures_.pop_front();
  other_failures_.push_back(exchange);
}

// A search list makes several, and a connection that never opened has no DNS id.
const Exchange* CheckVerdicts::exchange_of(size_t client) const {
  const std::optional<uint16_t>& id = clients_[client].attempt().journey.dns.id;
  return first_of(traced_[client], [&](const Exchange& each) { return !each.dns.id || each.dns.id == id; });
}

bool CheckVerdicts::has_all() const {
  for (size_t i = 0; i < clients_.size(); i++) {
    if (exchange_of(i) == nullptr) return false;
  }
  return true;
}

Exchange CheckVerdicts::conclude(size_t client) {
  const Attempt& attempt = clients_[client].attempt();
  const Exchange* seen = exchange_of(client);
  if (seen != nullptr && seen->failed()) return *seen;
  Exchange own = diagnose_untraced(attempt, knowledge_);
  own.id = seen != nullptr ? seen->id : kFirstUntracedId + ++last_id_;
  if (seen == nullptr || seen->outcome != Outcome::answered || own.outcome != Outcome::answered) return own;
  // The network did its part. Only the client knows what the answer should have held, and the kernel's
  // clock is the better judge of slowness.
  Exchange exchange = *seen;
  if (own.failed() && own.finding->cause != "slow-answer") {
    exchange.finding = std::move(own.finding);
    exchange.finding->confidence = Confidence::observed;
  }
  return exchange;
}

void CheckVerdicts::fill(CheckReport& report) {
  std::vector<RecordId> behind;
  for (size_t i = 0; i < clients_.size(); i++) {
    if (!clients_[i].is_done()) continue;
    const Check& check = clients_[i].check();
    Exchange exchange = conclude(i);
    exchange.client.pod = check.pod;
    if (exchange.target.service.empty()) exchange.target.service = check.target.service;
    exchange.ignored |= is_ignored(exchange, selection_.ignored) ||
                        (check.sampled && exchange.failed() && exchange.finding->cause == "network-policy");
    for (const RecordId id : exchange.caused_by) add_once(behind, id);
    report.summary.add(exchange);
    report.results.push_back({check, std::move(exchange), clients_[i].attempt().addresses});
  }
  // An upstream query may have a failure behind it in turn.
  for (size_t i = 0; i < behind.size(); i++) {
    const Exchange* other =
        first_of(other_failures_, [&](const Exchange& each) { return each.id == behind[i]; });
    if (other == nullptr) continue;
    report.related.push_back(*other);
    for (const RecordId id : other->caused_by) add_once(behind, id);
  }
}

}  // namespace dnstrace
