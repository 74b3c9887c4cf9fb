#include "check/plan.h"

#include <fmt/core.h>

#include <random>

#include "base/lists.h"
#include "check/messages.h"
#include "kernel/processes.h"

namespace dnstrace {
namespace {

constexpr std::string_view kUpstreamSubject = "upstream name";

// No cache has it, and the domain is reserved for examples, so only an upstream server can say.
std::string fresh_outside_name() {
  static std::random_device random;
  return fmt::format("dnstrace-{:08x}.example.com", random());
}

std::vector<Check> subjects_for(const Planner& planner, const Source& source, bool is_cluster_dns) {
  std::vector<Check> subjects;
  const auto add = [&](std::string_view subject, std::vector<std::string> names, bool must_exist) {
    Check& check = subjects.emplace_back(source.origin);
    check.subject = subject;
    // A long name has no room for every search domain.
    std::erase_if(names, [](const std::string& name) { return !is_valid_name(name); });
    check.names = std::move(names);
    check.name_must_exist = must_exist;
    if (check.names.empty()) subjects.pop_back();
  };
  for (const std::string& name : planner.settings.names) add(name, source.resolver.names_to_try(name), true);
  if (!subjects.empty()) return subjects;
  std::string domain = source.resolver.cluster_domain();
  if (domain.empty()) domain = planner.cluster.domain;
  // With a guessed domain, NXDOMAIN is no fault.
  if (is_cluster_dns)
    add("cluster name", {"kubernetes.default.svc." + (domain.empty() ? "cluster.local" : domain)},
        !domain.empty());
  add(kUpstreamSubject, {"example.com"}, false);
  return subjects;
}

std::optional<Address> address_for(const Listener& listener, const LocalPod& pod) {
  const Address& bound = listener.endpoint.address;
  if (pod.on_host_network) return bound.is_unspecified() ? Address::parse("127.0.0.1") : bound;
  if (!bound.is_unspecified()) return holds(pod.addresses, bound) ? std::optional(bound) : std::nullopt;
  const Address* same =
      first_of(pod.addresses, [&](const Address& own) { return own.is_ipv6() == bound.is_ipv6(); });
  if (same != nullptr) return *same;
  // An IPv6 socket takes IPv4 too.
  return bound.is_ipv6() && !pod.addresses.empty() ? std::optional(pod.addresses.front()) : std::nullopt;
}

}  // namespace

std::vector<Check> Planner::queries_from(const Source& source) const {
  const NetnsId host = node.node_netns();
  const auto service_at = [&](Protocol protocol, const Endpoint& address) {
    return services.find(host, source.origin.netns == host, protocol, address, now);
  };
  std::vector<Address> cluster_servers = cluster.addresses;
  if (!source.resolver.cluster_domain().empty() && !source.resolver.servers.empty())
    add_once(cluster_servers, source.resolver.servers.front().endpoint.address);
  const auto is_cluster_dns = [&](const Endpoint& server) {
    return any_of(cluster_servers, [&](const Address& address) {
      return address == server.address ||
             holds(service_at(Protocol::udp, {address, kDnsPort})->backends, server);
    });
  };

  const bool bypasses_cluster =
      !source.origin.pod.empty() && settings.servers.empty() && !cluster_servers.empty() &&
      !any_of(cluster_servers, [&](const Address& address) { return source.resolver.names(address); });

  std::vector<Check> checks;
  for (const Nameserver& server : settings.servers.empty() ? source.resolver.servers : settings.servers) {
    const std::vector<Check> subjects = subjects_for(*this, source, is_cluster_dns(server.endpoint));
    const auto ask = [&](Check::Role role, const Party& target) {
      for (Check check : subjects) {
        check.role = role;
        check.target = target;
        check.scope = server.scope;
        if (bypasses_cluster && role == Check::Role::server) check.bypassed_dns = cluster_servers.front();
        for (const Protocol protocol : {Protocol::udp, Protocol::tcp}) {
          check.protocol = protocol;
          if (settings.names.empty() && check.subject == kUpstreamSubject)
            check.names = {fresh_outside_name()};
          checks.push_back(check);
        }
      }
    };
    const auto service = service_at(Protocol::udp, server.endpoint);
    ask(Check::Role::server, {.endpoint = server.endpoint,
                              .service = service->name,
                              .pod = node.pod_at(server.endpoint.address, now)});
    const std::vector<Endpoint>& backends = service->backends;
    for (size_t i = 0; i < std::min(backends.size(), kMostBackends); i++)
      ask(Check::Role::backend, {.endpoint = backends[i], .pod = node.pod_at(backends[i].address, now)});
    if (backends.size() > kMostBackends)
      add_once(notes, fmt::format("{} of the {} backends of {} were asked directly", kMostBackends,
                                  backends.size(), server.endpoint.to_string()));
    if (!service->exists() && holds(cluster_servers, server.endpoint.address))
      add_once(notes, fmt::format("the node's rules show no backends for {}, so none was asked directly",
                                  server.endpoint.to_string()));
  }
  return checks;
}

std::vector<Check> Planner::probes_of(const std::vector<LocalPod>& pods) const {
  std::vector<Check> probes;
  for (const LocalPod& pod : pods) {
    const auto is_own = [&](const Listener& each) {
      return !pod.on_host_network || holds(pod.pids, each.pid);
    };
    const auto serves_dns = [&](const Listener& each) {
      return each.endpoint.port == kDnsPort && is_own(each);
    };
    const auto streams = node.listeners(pod.netns, Protocol::tcp, now);
    if (!any_of(items(streams), serves_dns) &&
        !any_of(items(node.listeners(pod.netns, Protocol::udp, now)), serves_dns))
      continue;
    for (const Listener& listener : items(streams)) {
      const auto address = is_own(listener) ? address_for(listener, pod) : std::nullopt;
      const Endpoint target{address.value_or(Address()), listener.endpoint.port};
      if (!address || any_of(probes, [&](const Check& each) { return each.target.endpoint == target; }))
        continue;
      probes.push_back({.from = "the node",
                        .netns = node.node_netns(),
                        .role = Check::Role::probe,
                        .target = {.endpoint = target, .pod = pod.name},
                        .protocol = Protocol::tcp,
                        .subject = "connect"});
    }
  }
  if (probes.size() > kMostProbes) {
    notes.push_back(fmt::format("{} of the DNS pods' {} TCP ports were probed", kMostProbes, probes.size()));
    probes.resize(kMostProbes);
  }
  return probes;
}

std::vector<Check> api_connections_of(const std::vector<LocalPod>& pods) {
  constexpr size_t kMostPods = 8;
  std::vector<Check> connections;
  for (const LocalPod& pod : pods) {
    const uint32_t* server = first_of(pod.pids, [](uint32_t pid) {
      const std::string name = status_of_process(pid).name;
      return name == "coredns" || name == "kube-dns";
    });
    // On the node's network, its connection could not be told from other programs'.
    if (server == nullptr || pod.on_host_network || connections.size() == kMostPods) continue;
    const auto address = Address::parse(variable_of_process(*server, "KUBERNETES_SERVICE_HOST"));
    const auto port = parse_number<uint16_t>(variable_of_process(*server, "KUBERNETES_SERVICE_PORT"));
    if (!address || !port) continue;
    connections.push_back({.from = "pod " + pod.name,
                           .netns = pod.netns,
                           .pod = pod.name,
                           .role = Check::Role::dependency,
                           .target = {.endpoint = {*address, *port}, .service = "default/kubernetes"},
                           .protocol = Protocol::tcp});
  }
  return connections;
}

}  // namespace dnstrace
