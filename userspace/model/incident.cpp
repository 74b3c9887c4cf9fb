#include "model/incident.h"

namespace dnstrace {
namespace {

bool is_same_client(const Party& one, const Party& other) {
  if (!one.pod.empty() || !other.pod.empty()) return one.pod == other.pod;
  return one.netns == other.netns && (one.netns != 0 || one.endpoint.address == other.endpoint.address);
}

void add_client(Incident& incident, const Party& client) {
  if (any_of(incident.clients, [&](const Party& each) { return is_same_client(each, client); })) return;
  incident.more_clients |= incident.clients.size() == Incident::kMostClients;
  if (!incident.more_clients) incident.clients.emplace_back(client).endpoint.port = 0;
}

void add_name(std::vector<std::string>& names, const std::string& name,
              size_t most = Incident::kMostTargets) {
  if (names.size() < most) add_once(names, name);
}

void widen(Incident& incident, Time first, Time last) {
  incident.first = incident.exchanges == 0 ? first : std::min(incident.first, first);
  incident.last = std::max(incident.last, last);
}

}  // namespace

void Incident::count(const Exchange& failure) {
  widen(*this, failure.start, failure.start);
  exchanges++;
  ignored_exchanges += failure.ignored ? 1 : 0;
  symptoms[failure.cause()]++;
  add_client(*this, failure.client);
  if (!failure.nodes.empty()) add_name(nodes, failure.nodes.front(), kMostClients);
  const Party& target = failure.target;
  if (failure.kind == Kind::probe)
    return add_name(probed, target.pod.empty() ? target.endpoint.to_string() : target.pod);
  add_once(transports, failure.protocol);
  if (target.endpoint == failure.backend.endpoint && !failure.ended_at_service()) {
    // Standby does not see whether a Service lay between.
    hurts_direct_queries |= failure.outcome != Outcome::lost;
  } else {
    add_name(services, target.service.empty() ? target.endpoint.address.to_string() : target.service);
  }
}

void Incident::absorb(const Incident& other) {
  if (other.exchanges == 0) return;
  widen(*this, other.first, other.last);
  exchanges += other.exchanges;
  ignored_exchanges += other.ignored_exchanges;
  for (const auto& [cause, failures] : other.symptoms) symptoms[cause] += failures;
  for (const Party& client : other.clients) add_client(*this, client);
  more_clients |= other.more_clients;
  for (const std::string& node : other.nodes) add_name(nodes, node, kMostClients);
  for (const Protocol transport : other.transports) add_once(transports, transport);
  for (const std::string& service : other.services) add_name(services, service);
  hurts_direct_queries |= other.hurts_direct_queries;
  for (const std::string& target : other.probed) add_name(probed, target);
}

}  // namespace dnstrace
