#include "relate/dependencies.h"

#include <fmt/core.h>

#include "relate/culprit.h"

namespace dnstrace {
namespace {

constexpr size_t kMostConnections = 256;

// Another program in the pod, such as a check, may never try again, and so never show that the way is clear.
constexpr Duration kBetweenApiTriesForOthers = 10s;

bool is_servers_fault(const Exchange& failure) {
  constexpr auto kCauses = std::to_array<std::string_view>(
      {"server-error", "server-silent", "slow-answer", "no-listener", "name-not-found"});
  return failure.kind != Kind::connection && holds(kCauses, failure.cause());
}

// DNS over TLS, and etcd. A server's other connections, such as for telemetry, may matter to no query.
bool is_to_source_of_answers(const Exchange& connection) {
  constexpr std::array<uint16_t, 2> kPorts{853, 2379};
  return connection.is_to_api_server() || holds(kPorts, connection.target.endpoint.port);
}

}  // namespace

bool lacks_endpoints(const Exchange& failure) {
  const Evidence* plugin = failure.evidence("plugin");
  return failure.kind == Kind::dns && (failure.cause() == "no-endpoints" ||
                                       (plugin != nullptr && plugin->text("reason") == "no-backends"));
}

void Dependencies::note_opening(NetnsId netns, uint16_t port, Time time) {
  if (opening_.size() < kMostConnections) opening_[{netns, port}] = time;
}

void Dependencies::forget_openings_before(Time time) {
  std::erase_if(opening_, [&](const auto& entry) { return entry.second < time; });
}

void Dependencies::add(const Exchange& connection) {
  opening_.erase({connection.client.netns, connection.client.endpoint.port});
  const std::pair key(connection.client.netns, connection.target.endpoint);
  const auto known = failing_.find(key);
  if (connection.is_answered() && known != failing_.end()) {
    // What stopped this pod stops no other either.
    const std::string mended = CulpritKey::of(known->second).whole();
    std::erase_if(failing_, [&](const auto& entry) {
      return CulpritKey::of(entry.second).whole() == mended && entry.first.second == key.second;
    });
  }
  if (!connection.failed()) return;
  std::erase_if(failing_,
                [&](const auto& entry) { return connection.start - entry.second.start > kBetweenApiTries; });
  if (failing_.size() < kMostConnections) failing_[key] = connection;
}

void Dependencies::note_passed_probe(const Exchange& probe) {
  if (probe.target.endpoint.port != kCoreDnsReadinessPort) return;
  std::erase_if(failing_, [&](const auto& entry) {
    return entry.first.first == probe.backend.netns && entry.second.is_to_api_server() &&
           entry.second.start < probe.start;
  });
}

bool Dependencies::may_yet_explain(const Exchange& failure) const {
  return any_of(opening_, [&](const auto& entry) {
    return entry.second <= failure.end + kGrace &&
           (lacks_endpoints(failure) ||
            (is_servers_fault(failure) && entry.first.first == failure.backend.netns));
  });
}

bool Dependencies::bears_on(const Exchange& connection, const Exchange& failure) const {
  const Party& client = connection.client;
  const bool is_servers_own =
      is_dns_server(client.process) || (!client.process.empty() && client.process == failure.backend.process);
  if (failure.start - connection.start > (is_servers_own ? kBetweenApiTries : kBetweenApiTriesForOthers))
    return false;
  const bool on_node = client.netns == node_.node_netns();
  // Such a Service no longer says which pods are its own, so any DNS pod of its namespace is taken to be.
  if (lacks_endpoints(failure)) {
    const std::string& service = failure.target.service;
    return connection.is_to_api_server() && client.process != "node-cache" &&
           (service.empty() || client.pod.empty() ||
            namespace_of_pod(service) == namespace_of_pod(client.pod));
  }
  const Party& server = failure.backend;
  // A pod that has come since may have the same namespace number.
  const bool is_same_server =
      !server.pod.empty() && !client.pod.empty()
          ? server.pod == client.pod
          : server.netns == client.netns && (!on_node || server.process == client.process);
  if (!is_servers_fault(failure) || !is_same_server) return false;
  if (failure.kind == Kind::probe || failure.cause() == "no-listener") return true;
  if (!connection.is_to_api_server()) return failure.cause() != "name-not-found";
  // The API server has a say only in the cluster's own names.
  const std::string name = lower_case(failure.dns.question.value_or(DnsQuestion()).name);
  const std::string& domain = node_.cluster_dns().domain;
  return failure.outcome == Outcome::answered && failure.cause() != "slow-answer" &&
         (name.ends_with("." + (domain.empty() ? "cluster.local" : domain)) || name.ends_with(".arpa"));
}

void Dependencies::explain(Exchange& failure) const {
  const auto* entry = first_of(failing_, [&](const auto& each) {
    return is_to_source_of_answers(each.second) && bears_on(each.second, failure);
  });
  const bool is_root = entry != nullptr;
  if (!is_root) entry = first_of(failing_, [&](const auto& each) { return bears_on(each.second, failure); });
  if (entry == nullptr || !failure.finding || !entry->second.finding) return;
  const Exchange& connection = entry->second;
  const Finding& root = *connection.finding;
  const Party& client = connection.client;
  const std::string pod =
      !lacks_endpoints(failure)
          ? "its pod"
          : "DNS pod " + (client.pod.empty() ? client.endpoint.address.to_string() : client.pod);
  Finding& finding = *failure.finding;
  finding.explanation += fmt::format("; {} cannot connect to {}{} ({}): {}", pod,
                                     connection.is_to_api_server() ? "the API server at " : "",
                                     connection.target.endpoint.to_string(), root.cause, root.explanation);
  if (!is_root) {
    finding.explanation += "; whether the server needs that connection is not known";
    return;
  }
  finding.fix = "mend that connection first: " + root.fix;
  if (!root.evidence.empty()) finding.evidence.push_back(root.evidence.front());
  failure.caused_by.insert(failure.caused_by.begin(), connection.id);
}

}  // namespace dnstrace
