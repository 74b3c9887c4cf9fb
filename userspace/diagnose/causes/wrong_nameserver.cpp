#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/catalogue.h"
#include "diagnose/evidence/resolver.h"

namespace dnstrace::causes {
namespace {

// What kubeadm, Kubespray, RKE2 and OpenShift call it.
constexpr auto kDnsServices =
    std::to_array<std::string_view>({"kube-system/kube-dns", "kube-system/coredns",
                                     "kube-system/rke2-coredns-rke2-coredns", "openshift-dns/dns-default"});

// A resolver also asks the other servers that its file names.
bool is_also_asked(const Case& facts, const Address& server) {
  return facts.node.resolver_role(facts.journey.client_netns, facts.journey.process.pid, server).of_client;
}

// The pod asks a real server, which does not know the cluster, or the node's loopback resolver.
std::optional<Finding> asks_another_server(const Case& facts, WrongNameserver wrong) {
  const Journey& journey = facts.journey;
  const ClusterDns& cluster = facts.node.cluster_dns();
  if (!journey.dns.question || cluster.addresses.empty() || holds(cluster.addresses, wrong.asked))
    return std::nullopt;
  const std::string& name = journey.dns.question->name;
  // A cache in the pod or on the node may well know the cluster's names.
  const bool is_cluster_name = !cluster.domain.empty() && lower_case(name).ends_with("." + cluster.domain) &&
                               wrong.asked.reaches_others();
  const bool is_nodes_loopback = !wrong.on_host_network && wrong.asked.is_loopback() &&
                                 facts.dropped() != nullptr && facts.found_no_socket(*facts.dropped());
  if (!is_cluster_name && !is_nodes_loopback) return std::nullopt;
  const ResolverRole role = facts.node.resolver_role(journey.client_netns, journey.process.pid, wrong.asked);
  if (!role.of_client || role.of_cluster || (is_nodes_loopback ? !role.of_node : facts.service().exists()) ||
      any_of(cluster.addresses, [&](const Address& own) { return is_also_asked(facts, own); }))
    return std::nullopt;

  wrong.is_nodes = role.of_node;
  wrong.cluster_dns = cluster.addresses.front();
  if (!is_nodes_loopback) return wrong.finding(name + " is a name in the cluster");
  Finding finding = wrong.finding("that address is the pod's own, where nothing listens");
  finding.fix += "; if it must be Default, point the kubelet's resolvConf at a file with the real resolvers";
  return finding;
}

// Where the node's rules have the cluster's DNS. They then show that the Service proxy is at work.
std::optional<Address> dns_service_in_rules(const Case& facts) {
  const Endpoint& asked = facts.journey.asked.dst;
  const auto passage = facts.node_passage();
  for (const auto& [address, service] :
       facts.knowledge.services.on_port(passage ? passage->netns() : facts.node.node_netns(),
                                        asked.address.is_ipv6(), asked.port, facts.journey.start)) {
    const std::string_view listed =
        facts.settings.cluster_names->name_at(address, ClusterNames::Owner::service);
    if (holds(kDnsServices, service->name) || holds(kDnsServices, listed) ||
        holds(facts.node.cluster_dns().addresses, address))
      return address;
  }
  return std::nullopt;
}

// The pod asks an address that looks like a Service's, and is none.
std::optional<Finding> asks_no_service(const Case& facts, WrongNameserver wrong) {
  const Journey& journey = facts.journey;
  // NodeLocal DNSCache has a link-local address, and no Service.
  if (!wrong.asked.reaches_others() || holds(facts.settings.dns_services, wrong.asked) ||
      facts.knowledge.history.was_translated(wrong.asked) || facts.service().exists() ||
      !facts.settings.cluster_names->name_at(wrong.asked, ClusterNames::Owner::service).empty() ||
      !cause_with_id("no-service-rule").test(facts))
    return std::nullopt;
  const ResolverRole role = facts.node.resolver_role(journey.client_netns, journey.process.pid, wrong.asked);
  const std::optional<Address> service = role.of_client ? dns_service_in_rules(facts) : std::nullopt;
  if (!service || *service == wrong.asked || is_also_asked(facts, *service)) return std::nullopt;

  wrong.is_nodes = role.of_node;
  wrong.cluster_dns = *service;
  Finding finding =
      wrong.finding("the node has a rule for that one, and none for the address that was asked");
  if (role.of_kubelet) {
    finding.fix =
        fmt::format("set the kubelet's clusterDNS to {}, and recreate the pods", service->to_string());
  } else if (role.of_cluster) {
    finding.fix =
        "correct the pod's dnsConfig; if it has none, recreate it, since it is older than the "
        "kubelet's clusterDNS";
  }
  return finding;
}

std::optional<Finding> find_wrong_nameserver(const Case& facts) {
  const Journey& journey = facts.journey;
  if (journey.kind != Kind::dns || facts.translated() ||
      (!facts.got_no_answer() && !facts.server_reported_error()))
    return std::nullopt;
  const bool on_host_network = journey.client_netns == facts.node.node_netns();
  const WrongNameserver wrong{on_host_network ? facts.node.pod_of(journey.process, journey.start)
                                              : facts.node.pod_in(journey.client_netns, journey.start),
                              on_host_network, journey.asked.dst.address};
  if (wrong.pod.empty()) return std::nullopt;
  std::optional<Finding> finding = asks_another_server(facts, wrong);
  return finding ? finding : asks_no_service(facts, wrong);
}

}  // namespace

Cause wrong_nameserver() {
  return {
      .id = "wrong-nameserver",
      .rank = 120,
      .meaning =
          "A pod's resolv.conf does not name the cluster's DNS. The pod asked another server for a cluster "
          "name, or asked the node's loopback resolver or an address that no Service has.",
      .names = "the pod's nameserver, and the cluster's DNS address",
      .usual_fix =
          "Set the pod's dnsPolicy to ClusterFirst, or to ClusterFirstWithHostNet on the host's network; or "
          "correct the kubelet's clusterDNS.",
      .test = find_wrong_nameserver,
      .judges_untraced = true,
      .keeps_symptom = true};
}

}  // namespace dnstrace::causes
