#include "relate/name_advice.h"

#include <fmt/core.h>

#include "diagnose/case.h"
#include "diagnose/evidence/resolver.h"
#include "model/dns_answers.h"

namespace dnstrace {
namespace {

constexpr size_t kMostMisses = 256;
constexpr size_t kMostClients = 4096;
constexpr size_t kMostWildcards = 8;
constexpr size_t kMostOfAKind = 3;
constexpr std::string_view kUsualDomain = "cluster.local";
constexpr std::string_view kServices = ".svc.";

bool is_public_name(std::string_view name) {
  constexpr auto kEndings = std::to_array<std::string_view>({".com", ".net", ".org", ".io", ".gov", ".edu"});
  return any_of(kEndings, [&](std::string_view ending) { return name.ends_with(ending); });
}

}  // namespace

std::string pod_or_address(const Party& party) {
  return party.pod.empty() ? party.endpoint.address.to_string() : party.pod;
}

std::optional<ServiceName> ServiceName::parse(std::string_view name) {
  const size_t end = name.find(kServices);
  const size_t dot = name.find('.');
  if (end == std::string_view::npos || dot == end || name.find('.', dot + 1) != end) return std::nullopt;
  return ServiceName{name.substr(0, dot), name.substr(dot + 1, end - dot - 1),
                     name.substr(end + kServices.size())};
}

std::string where_service_is(std::string_view service, std::vector<std::string> namespaces) {
  const bool is_one = namespaces.size() == 1;
  for (std::string& each : namespaces) each = fmt::format("{}.{}", service, each);
  return list_briefly(std::move(namespaces)) + (is_one ? " exists" : " exist");
}

void NameAdvisor::refresh_cluster(Time now) {
  if (cluster_read_at_ > now - 5s) return;
  cluster_read_at_ = now;
  cluster_ = knowledge_.node.cluster_dns();
  if (!knowledge_.settings.dns_services.empty()) cluster_.addresses = knowledge_.settings.dns_services;
  suffix_ = fmt::format(".{}", cluster_.domain.empty() ? kUsualDomain : cluster_.domain);
}

void NameAdvisor::add(const Exchange& exchange) {
  if (!exchange.dns.question || exchange.outcome != Outcome::answered) return;
  if (exchange.dns.rcode == kNameError) {
    refresh_cluster(exchange.start);
    note_miss(exchange, lower_case(exchange.dns.question->name));
  } else if (exchange.dns.rcode == 0) {
    note_answer(exchange);
  }
}

void NameAdvisor::note_miss(const Exchange& exchange, const std::string& name) {
  const Party& client = exchange.client;
  if (name.ends_with(suffix_) && !contains(name, kServices)) {
    // The last of the cluster's search domains shows the name as the program gave it.
    if (stems_.size() >= kMostClients) stems_.clear();
    auto& [latest, before] = stems_[client.endpoint.address];
    const std::string_view stem = std::string_view(name).substr(0, name.size() - suffix_.size());
    if (latest != stem && contains(stem, ".")) before = std::exchange(latest, stem);
    return;
  }
  const auto parts = ServiceName::parse(name);
  // A search for an outside name such as example.com has this form too.
  if (!parts || client.netns == 0 || misses_.contains(name) ||
      is_public_name(name.substr(0, name.find(kServices))))
    return;
  // A mistake that matters is made again, and so comes back.
  if (misses_.size() >= kMostMisses) {
    const auto next = misses_.upper_bound(name);
    misses_.erase(next != misses_.end() ? next : misses_.begin());
  }
  const Address& server = exchange.target.endpoint.address;
  misses_[name] = {client, server,
                   cluster_.addresses.empty() || holds(cluster_.addresses, server) ||
                       !knowledge_.node.resolver_role(client.netns, 0, server).of_node};
}

void NameAdvisor::note_answer(const Exchange& exchange) {
  const std::string& name = exchange.dns.question->name;
  if (!domain_has_answered_ && contains(name, kServices)) {
    refresh_cluster(exchange.start);
    domain_has_answered_ = name.ends_with(suffix_);
  }
  const auto searched = stems_.find(exchange.client.endpoint.address);
  if (searched == stems_.end() || name.ends_with(suffix_)) return;
  for (const std::string& stem : searched->second) {
    if (stem.empty() || name.size() <= stem.size() || name[stem.size()] != '.' || !name.starts_with(stem))
      continue;
    const std::vector<DnsRecord> answers = answers_in(exchange.dns.reply);
    const std::string domain = name.substr(stem.size() + 1);
    if (answers.empty() || (wildcards_.size() >= kMostWildcards && !wildcards_.contains(domain))) return;
    Wildcard& known = wildcards_[domain];
    // Two names may well be hosts in that domain, but then they have two addresses.
    const bool is_twin = !known.name.empty() && known.name != stem && known.address == answers.front().data;
    if (!known.is_shown)
      known = {pod_or_address(exchange.client), stem, answers.front().data, is_twin || is_public_name(stem)};
  }
}

std::optional<std::pair<int, std::string>> NameAdvisor::about(const std::string& name, const Miss& miss,
                                                              Time now) const {
  const auto [service, pod_namespace, domain] = ServiceName::parse(name).value_or(ServiceName());
  const std::string_view own_domain = std::string_view(suffix_).substr(1);
  const std::string client = pod_or_address(miss.client);
  // The rest is a search domain behind a whole name.
  if (domain != own_domain && (contains(domain, own_domain) || contains(domain, "svc."))) return std::nullopt;
  if (domain == own_domain && !miss.asked_cluster_dns && !cluster_.addresses.empty()) {
    if (miss.client.pod.empty() || is_dns_server(miss.client.process)) return std::nullopt;
    return std::pair(
        0, fmt::format("{} asked {} for {}, and only the cluster's DNS at {} knows such names; {}", client,
                       miss.server.to_string(), name, cluster_.addresses.front().to_string(),
                       dns_policy_fix(miss.client.netns == knowledge_.node.node_netns())));
  }
  const std::vector<std::string> homes = knowledge_.namespaces_with_service(service, now - 5s);
  const bool exists = holds(homes, pod_namespace) || (service == "kubernetes" && pod_namespace == "default");
  if (domain != own_domain) {
    if (cluster_.domain.empty() || (!exists && domain != kUsualDomain)) return std::nullopt;
    return std::pair(1, fmt::format("{} asked for {}, but this cluster's domain is {}; ask for {}.{}, which "
                                    "works in any cluster",
                                    client, name, own_domain, service, pod_namespace));
  }
  if (exists) {
    if (domain_has_answered_ || is_dns_server(miss.client.process)) return std::nullopt;
    return std::pair(
        2, fmt::format("Service {}/{} exists, but {} told {} that {} does not; unless it is a headless one "
                       "with no Ready pod, make the DNS server's zone agree with the kubelet's clusterDomain",
                       pod_namespace, service, miss.server.to_string(), client, name));
  }
  if (homes.empty() || pod_namespace != namespace_of_pod(miss.client.pod)) return std::nullopt;
  return std::pair(3, fmt::format("{} asked for {}, and its namespace has no such Service; {}", client,
                                  service, where_service_is(service, homes)));
}

std::vector<std::string> NameAdvisor::advice(Time now) const {
  std::vector<std::string> advice;
  std::map<int, size_t> given;
  for (const auto& [name, miss] : misses_) {
    if (auto found = about(name, miss, now); found && given[found->first]++ < kMostOfAKind)
      advice.push_back(std::move(found->second));
  }
  for (const auto& [domain, wildcard] : wildcards_) {
    if (!wildcard.is_shown) continue;
    advice.push_back(
        fmt::format("the search domain {0} seems to answer for any name: {1} looked up {2}, and got {3} as "
                    "{2}.{0}; remove "
                    "that domain from the node's resolv.conf, or end outside names with a dot",
                    domain, wildcard.client, wildcard.name, wildcard.address));
  }
  return advice;
}

}  // namespace dnstrace
