#include "check/name_hints.h"

#include <fmt/core.h>

#include "diagnose/evidence/resolver.h"
#include "relate/name_advice.h"

namespace dnstrace {
namespace {

// A name as it was given, if it may be a Service's: SERVICE[.NAMESPACE[.svc[.DOMAIN]]].
struct GivenName {
  std::string service;
  std::string pod_namespace;
  std::string domain;

  static std::optional<GivenName> of(const Check& check) {
    const std::string name = lower_case(contains(check.subject, " ") ? check.names.front() : check.subject);
    const std::vector<std::string_view> labels = split(name, ".");
    if (labels.empty() || (labels.size() > 2 && labels[2] != "svc")) return std::nullopt;
    return GivenName{std::string(labels[0]),
                     std::string(labels.size() > 1 ? labels[1] : namespace_of_pod(check.pod)),
                     labels.size() > 3 ? join({labels.begin() + 3, labels.end()}, ".") : ""};
  }
};

// A cache in the pod or on the node may well know the cluster's names.
bool may_be_cache(const Check& check, NodeState& node) {
  const Address& server = check.target.endpoint.address;
  const ResolverRole role = node.resolver_role(check.netns, 0, server);
  return role.of_cluster || (!role.of_node && !server.reaches_others());
}

void blame_nameserver(const Check& check, const Address& cluster_dns, Finding& finding, NodeState& node) {
  const Address& server = check.target.endpoint.address;
  const WrongNameserver wrong{check.pod, check.netns == node.node_netns(), server,
                              node.resolver_role(check.netns, 0, server).of_node, cluster_dns};
  const std::string_view symptom = finding.symptom.empty() ? finding.cause : finding.symptom;
  finding = wrong.finding(check.subject + " is a name in the cluster");
  finding.symptom = symptom;
}

}  // namespace

void add_name_hints(const Check& check, Exchange& exchange, Knowledge& knowledge) {
  if (!exchange.finding || !check.is_query()) return;
  Finding& finding = *exchange.finding;
  // The search goes on only after NXDOMAIN or an empty answer, and ends at the first failure of another kind.
  std::vector<std::string> tried;
  const std::string last = exchange.dns.question.value_or(DnsQuestion()).name;
  for (size_t i = 0; holds(check.names, last) && !holds(tried, last); i++) tried.push_back(check.names[i]);
  const bool was_not_found =
      finding.cause == "name-not-found" || (finding.cause == "server-error" && tried.size() > 1);
  if (tried.size() > 1) {
    finding.explanation += "; the names tried were " + join(tried, ", ");
    finding.evidence.push_back({"search", {{"tried", tried}}});
  }
  const std::optional<GivenName> given =
      was_not_found || check.bypassed_dns ? GivenName::of(check) : std::nullopt;
  if (!given) return;
  const std::string& domain = knowledge.node.cluster_dns().domain;
  // Every check of a run gets the same list.
  const std::vector<std::string> homes =
      knowledge.namespaces_with_service(given->service, exchange.start - 1min);
  const bool exists = holds(homes, given->pod_namespace) ||
                      (given->service == "kubernetes" && given->pod_namespace == "default");
  if (check.bypassed_dns && !may_be_cache(check, knowledge.node) &&
      (exists || (!domain.empty() && given->domain == domain))) {
    blame_nameserver(check, *check.bypassed_dns, finding, knowledge.node);
  } else if (was_not_found && !given->domain.empty() && !domain.empty() && given->domain != domain) {
    finding.explanation += "; this cluster's domain is " + domain;
    finding.fix =
        fmt::format("ask for {}.{}, which works in any cluster", given->service, given->pod_namespace);
  } else if (was_not_found && exists && check.subject.ends_with('.') && given->domain.empty()) {
    finding.fix = "leave out the last dot, which turns the search list off";
  } else if (was_not_found && exists) {
    finding.explanation += fmt::format("; Service {}/{} exists", given->pod_namespace, given->service);
    finding.fix =
        "make the DNS server's zone agree with the kubelet's clusterDomain, and check that it can list "
        "Services; a headless Service has no address until one of its pods is Ready";
  } else if (was_not_found && !homes.empty()) {
    finding.explanation += "; " + where_service_is(given->service, homes);
    finding.fix = fmt::format("ask for {}.{}: a name without a namespace is sought only in the pod's own",
                              given->service, homes.size() == 1 ? homes[0] : "NAMESPACE");
  }
}

}  // namespace dnstrace
