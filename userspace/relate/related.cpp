#include "relate/related.h"

#include <fmt/core.h>

#include "base/lists.h"

namespace dnstrace {
namespace {

constexpr size_t kMostHeld = 4096;
constexpr size_t kMostFailedQueries = 1024;
constexpr size_t kMostProbed = 8192;
constexpr size_t kMostLinks = 8;
// CoreDNS's readiness port and kube-dns's liveness port, which tell a DNS pod even while its server is down.
constexpr std::array<uint16_t, 2> kDnsProbePorts{kCoreDnsReadinessPort, 10054};
constexpr Duration kYoungPod = 30s;
// Failures persist once they would fail a probe with the kubelet's defaults, and have lasted this long.
constexpr uint32_t kPersistentCount = 3;
constexpr Duration kPersistentTime = 10s;

bool has_one_of(const Exchange& exchange, std::initializer_list<std::string_view> causes) {
  return exchange.finding && holds(causes, exchange.finding->cause);
}

bool may_wait_for_upstream(const Exchange& exchange) {
  return exchange.dns.question && exchange.backend.netns != 0 &&
         has_one_of(exchange, {"server-silent", "server-error", "slow-answer"});
}

}  // namespace

void RelatedExchanges::note_probe(const Exchange& exchange) {
  if (exchange.outcome == Outcome::unknown) return;
  if (probes_.size() >= kMostProbed) probes_.clear();
  ProbeRecord& record = probes_[exchange.target.endpoint];
  // A pod that has gone meanwhile keeps its record.
  const auto pod =
      knowledge_.node.find_pod(exchange.client.netns, exchange.target.endpoint.address, exchange.start);
  if (pod && pod->host_link != record.host_link) record = {pod->host_link};
  if (!exchange.finding) {
    record = {record.host_link, true};
    return;
  }
  if (record.failures++ == 0) record.first_failure = exchange.start;
  record.last = {
      exchange.id,  exchange.start,         exchange.end, exchange.client, exchange.target.endpoint,
      std::nullopt, exchange.finding->cause};
}

bool RelatedExchanges::may_be_excused(const Exchange& exchange) const {
  constexpr int kUnavailable = 503;
  const auto record = probes_.find(exchange.target.endpoint);
  if (exchange.kind != Kind::probe || record == probes_.end() || exchange.backend.netns == 0 ||
      exchange.backend.netns == exchange.client.netns)
    return false;
  if (!has_one_of(exchange, {"no-listener"}) &&
      !(has_one_of(exchange, {"server-error"}) && exchange.probe.status == kUnavailable))
    return false;
  return record->second.failures < kPersistentCount ||
         exchange.start - record->second.first_failure < kPersistentTime;
}

void RelatedExchanges::add(Exchange&& exchange, Time now) {
  if (exchange.kind == Kind::probe) note_probe(exchange);
  if (exchange.kind == Kind::probe && exchange.is_answered()) dependencies_.note_passed_probe(exchange);
  if (exchange.kind == Kind::connection) dependencies_.add(exchange);
  if (!exchange.finding || exchange.kind == Kind::connection) {
    output_(std::move(exchange));
    return;
  }
  if (exchange.kind == Kind::dns && exchange.client.netns != 0) {
    if (failed_queries_.size() >= kMostFailedQueries) failed_queries_.pop_front();
    const auto& question = exchange.dns.question;
    failed_queries_.push_back(
        {exchange.id, exchange.start, exchange.end, exchange.client, exchange.target.endpoint,
         question ? std::optional(question->hash()) : std::nullopt, exchange.finding->cause});
  }
  if (may_be_excused(exchange)) excuse_probe(exchange, now);
  const bool awaits_excuse = may_be_excused(exchange) && !exchange.ignored;
  const bool waits = may_wait_for_upstream(exchange) || has_one_of(exchange, {"conntrack-race"}) ||
                     awaits_excuse || dependencies_.may_yet_explain(exchange);
  if (waits && held_.size() < kMostHeld) {
    held_.push_back({std::move(exchange), now, awaits_excuse});
  } else {
    release(std::move(exchange));
  }
}

bool RelatedExchanges::is_ready(Held& held, Time now, std::optional<Time> upstream_failed_at) const {
  const Exchange& exchange = held.exchange;
  const Duration waited = now - held.since;
  if (waited >= knowledge_.settings.timeout + kGrace * 3) return true;
  if (dependencies_.may_yet_explain(exchange)) return false;
  // A pod that is terminating shows it only by going.
  if (held.awaits_excuse) return waited >= knowledge_.settings.timeout + kGrace;
  if (!may_wait_for_upstream(exchange)) return waited >= kGrace * 2;
  // A server that never stops asking would push out what is known by now. Each pays for one look.
  if (waited >= kGrace * 3 && !held.is_explained.has_value())
    held.is_explained =
        any_of(failed_queries_, [&](const Failure& query) { return lies_behind(query, exchange); });
  const bool may_learn_more =
      !held.is_explained.value_or(false) && is_asking_(exchange.question_hash, exchange.backend.netns);
  if (waited <= 0s || may_learn_more) return false;
  // Only once, since a hot name's upstream queries fail at every tick.
  if (!held.yields_until) held.yields_until = upstream_failed_at;
  return !held.yields_until || now > *held.yields_until;
}

void RelatedExchanges::on_tick(Time now, bool last_call) {
  dependencies_.forget_openings_before(now - knowledge_.settings.timeout - 1s);
  // A server's own query that has just failed is held until the next tick, and so are those that it explains.
  std::map<std::pair<NetnsId, uint64_t>, Time> just_failed;
  for (const Held& held : held_) {
    if (held.since >= now)
      just_failed[{held.exchange.client.netns, held.exchange.question_hash}] = held.since;
  }
  std::list<Held> ready;
  for (auto next = held_.begin(); next != held_.end();) {
    const auto held = next++;
    const auto upstream = just_failed.find({held->exchange.backend.netns, held->exchange.question_hash});
    const auto failed_at = upstream == just_failed.end() ? std::nullopt : std::optional(upstream->second);
    if (last_call || is_ready(*held, now, failed_at)) ready.splice(ready.end(), held_, held);
  }
  // A server's own query goes out ahead of the failures that it causes.
  std::set<NetnsId> servers;
  for (const Held& held : ready) servers.insert(held.exchange.backend.netns);
  ready.sort([&](const Held& left, const Held& right) {
    return servers.contains(left.exchange.client.netns) && !servers.contains(right.exchange.client.netns);
  });
  for (Held& held : ready) {
    if (held.awaits_excuse) excuse_probe(held.exchange, now);
    release(std::move(held.exchange));
  }
}

std::vector<Exchange> RelatedExchanges::held_between(Time from, Time until) const {
  std::vector<Exchange> found;
  for (const Held& held : held_) {
    if (from < held.exchange.start && held.exchange.start <= until) found.push_back(held.exchange);
  }
  return found;
}

bool RelatedExchanges::holds_any_before(Time time) const {
  return any_of(held_, [&](const Held& held) { return held.exchange.start < time; });
}

void RelatedExchanges::release(Exchange&& exchange) {
  if (may_wait_for_upstream(exchange)) tie_to_upstream(exchange);
  if (lacks_endpoints(exchange)) tie_to_probes(exchange);
  if (has_one_of(exchange, {"conntrack-race"})) tie_to_race_winner(exchange);
  if (exchange.caused_by.empty() || !may_wait_for_upstream(exchange)) dependencies_.explain(exchange);
  output_(std::move(exchange));
}

void RelatedExchanges::excuse_probe(Exchange& exchange, Time now) {
  NodeState& node = knowledge_.node;
  const NetnsId host = exchange.client.netns;
  const auto pod = node.find_pod(host, exchange.target.endpoint.address, now);
  const auto links = node.links(host, now);
  const Link* veth = pod ? find_link(items(links), pod->host_link) : nullptr;
  if (links && veth == nullptr) {
    // It may also never have been this node's pod, as a target of --probe need not be.
    const auto left = node.links(exchange.backend.netns, now);
    exchange.ignored = !has_address(items(left), exchange.backend.endpoint.address);
    if (exchange.ignored) exchange.finding->explanation += "; the pod was terminating";
  } else if (veth != nullptr && veth->age && *veth->age < kYoungPod &&
             !probes_[exchange.target.endpoint].passed) {
    exchange.ignored = true;
    exchange.finding->explanation +=
        fmt::format("; the pod started only {} ago", format_duration(*veth->age));
  }
}

bool RelatedExchanges::lies_behind(const Failure& query, const Exchange& exchange) {
  if (query.client.netns != exchange.backend.netns || query.id == exchange.id || query.start > exchange.end)
    return false;
  const std::string& sender = query.client.process;
  // Between servers with one name in one namespace, an earlier query may have led to this one.
  const bool is_relayed =
      exchange.client.netns == exchange.backend.netns && exchange.client.process == exchange.backend.process;
  if (is_relayed && query.start < exchange.start) return false;
  // A query to the server itself is a neighbour's, unless it loops. Without its sender, a loop is not named.
  if (query.target == exchange.backend.endpoint && query.cause != "forwarding-loop" &&
      (is_relayed || !sender.empty()))
    return false;
  // A server may let one upstream query serve many clients. One that was never sent has no question.
  if (query.question ? *query.question != exchange.question_hash || query.end < exchange.start
                     : query.start < exchange.start)
    return false;
  return sender.empty() || exchange.backend.process.empty() ? query.client.netns != exchange.client.netns
                                                            : sender == exchange.backend.process;
}

void RelatedExchanges::tie_to_upstream(Exchange& exchange) const {
  const Failure* shown = nullptr;
  for (const Failure& query : failed_queries_) {
    if (exchange.caused_by.size() == kMostLinks) break;
    if (!lies_behind(query, exchange)) continue;
    exchange.caused_by.push_back(query.id);
    if (shown == nullptr) shown = &query;
  }
  if (shown == nullptr) return;
  exchange.finding->explanation +=
      fmt::format("; its own query to {} failed ({})", shown->target.to_string(), shown->cause);
  exchange.finding->fix = fmt::format("mend the server's way upstream first: see the {} of its query to {}",
                                      shown->cause, shown->target.to_string());
}

// A Service without endpoints no longer says which pods are its own. Those that serve its port are taken to
// be.
void RelatedExchanges::tie_to_probes(Exchange& exchange) {
  std::vector<std::string> accounts;
  for (const auto& [target, record] : probes_) {
    if (record.failures == 0 || exchange.start - record.last.start > 1min ||
        exchange.caused_by.size() == kMostLinks)
      continue;
    const auto pod = knowledge_.node.find_pod(record.last.client.netns, target.address, exchange.start);
    // A pod's probes fail as it is deleted, and then there is nothing left to mend.
    if (record.host_link != 0 && (!pod || pod->host_link != record.host_link)) continue;
    const auto sockets =
        pod ? knowledge_.node.listeners(pod->netns, Protocol::udp, exchange.start - 5s) : nullptr;
    const uint16_t port = exchange.target.endpoint.port;
    if (!holds(kDnsProbePorts, target.port) && !knowledge_.history.was_backend(target.address) &&
        !any_of(items(sockets), [&](const Listener& each) { return each.endpoint.port == port; }))
      continue;
    exchange.caused_by.push_back(record.last.id);
    const std::string name = knowledge_.node.pod_at(target.address, record.last.start);
    accounts.push_back(
        fmt::format("{}{} ({})", name.empty() ? "" : name + " ", target.to_string(), record.last.cause));
  }
  if (accounts.empty()) return;
  exchange.finding->explanation += "; probes of DNS pods on this node are failing: " + join(accounts, ", ");
  exchange.finding->fix = "mend those probes first: a pod that is not Ready is no endpoint";
}

void RelatedExchanges::tie_to_race_winner(Exchange& exchange) const {
  const Tuple asked{exchange.client.endpoint, exchange.target.endpoint};
  const Flow* winner = nullptr;
  const auto distance = [&](const Flow& flow) { return std::chrono::abs(flow.start - exchange.start); };
  for (const Flow& flow : flows_) {
    if (flow.id == 0 || flow.id == exchange.id ||
        (flow.asked != asked && flow.translated != exchange.where.tuple))
      continue;
    if (distance(flow) < 1s && (winner == nullptr || distance(flow) < distance(*winner))) winner = &flow;
  }
  if (winner == nullptr) return;
  exchange.caused_by.push_back(winner->id);
  exchange.finding->explanation += fmt::format("; its twin was the {} query from {}",
                                               dns_type_name(winner->type), winner->asked.src.to_string());
}

}  // namespace dnstrace
