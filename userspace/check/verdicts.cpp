#include "check/verdicts.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "check/name_hints.h"
#include "relate/dependencies.h"
#include "relate/incidents.h"
#include "relate/name_advice.h"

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
    if (check.role == Check::Role::dependency) break;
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
    if (clients_[i].check().role != Check::Role::dependency && exchange_of(i) == nullptr) return false;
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

const Exchange* CheckVerdicts::other_failure(RecordId id) const {
  return first_of(other_failures_, [&](const Exchange& each) { return each.id == id; });
}

void CheckVerdicts::add_results(CheckReport& report) {
  for (size_t i = 0; i < clients_.size() && !report.traced; i++) {
    if (!clients_[i].is_done() || clients_[i].check().role != Check::Role::dependency) continue;
    Exchange connection = conclude(i);
    connection.target.service = clients_[i].check().target.service;
    connection.client.pod = clients_[i].check().pod;
    if (connection.failed()) other_failures_.push_back(std::move(connection));
  }
  Dependencies dependencies(knowledge_.node);
  for (const Exchange& other : other_failures_) {
    if (other.kind == Kind::connection) dependencies.add(other);
  }
  for (size_t i = 0; i < clients_.size(); i++) {
    const Check& check = clients_[i].check();
    if (!clients_[i].is_done() || check.role == Check::Role::dependency) continue;
    Exchange exchange = conclude(i);
    exchange.client.pod = check.pod;
    if (exchange.target.service.empty()) exchange.target.service = check.target.service;
    add_name_hints(check, exchange, knowledge_);
    if (exchange.failed() && !any_of(exchange.caused_by, [&](RecordId id) { return other_failure(id); }))
      dependencies.explain(exchange);
    knowledge_.settings.cluster_names->name(exchange);
    exchange.ignored |=
        is_ignored(exchange, selection_.ignored) || (check.sampled && exchange.cause() == "network-policy");
    report.summary.add(exchange);
    report.results.push_back({check, std::move(exchange), clients_[i].attempt().addresses});
  }
}

void CheckVerdicts::add_related(CheckReport& report) const {
  std::vector<RecordId> behind;
  for (const CheckResult& result : report.results) {
    for (const RecordId id : result.exchange.caused_by) add_once(behind, id);
  }
  // An upstream query may have a failure behind it in turn.
  for (size_t i = 0; i < behind.size(); i++) {
    const Exchange* other = other_failure(behind[i]);
    if (other == nullptr) continue;
    report.related.push_back(*other);
    for (const RecordId id : other->caused_by) add_once(behind, id);
  }
}

// A server goes on answering from what it last listed, so no check need fail.
void CheckVerdicts::note_cut_off_servers(CheckReport& report) const {
  for (const Exchange& other : other_failures_) {
    const auto is_told = [&](const Exchange& root) {
      return root.kind == Kind::connection && root.client.netns == other.client.netns;
    };
    if (other.kind != Kind::connection || !other.finding || any_of(report.related, is_told)) continue;
    add_once(
        report.notes,
        fmt::format("DNS server {} cannot open a connection to {}, though no check failed for it ({}): {}",
                    pod_or_address(other.client), other.target.endpoint.to_string(), other.cause(),
                    other.finding->explanation));
  }
}

void CheckVerdicts::fill(CheckReport& report) {
  report.summary.expect(selection_.expected);
  add_results(report);
  add_related(report);
  note_cut_off_servers(report);
  Incidents incidents(knowledge_.settings.timeout);
  for (auto root = report.related.rbegin(); root != report.related.rend(); ++root)
    incidents.add_failure(*root, false);
  // Roots that are checks themselves come first too.
  for (const bool has_root : {false, true}) {
    for (CheckResult& result : report.results) {
      Exchange& own = result.exchange;
      if (own.failed() && own.has_root() == has_root) incidents.add_failure(own, true);
    }
  }
  incidents.fill(report.summary);
  for (CheckResult& result : report.results) result.exchange.incident = incidents.current_id(result.exchange);
  for (Exchange& root : report.related) root.incident = incidents.current_id(root);
}

}  // namespace dnstrace
