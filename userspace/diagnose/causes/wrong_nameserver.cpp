#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_wrong_nameserver(const Case& facts) {
  const Journey& journey = facts.journey;
  if (journey.kind != Kind::dns || !journey.dns.question || facts.translated() ||
      (!facts.got_no_answer() && !facts.server_reported_error()))
    return std::nullopt;
  const Address& server = journey.asked.dst.address;
  const bool on_host_network = journey.client_netns == facts.node.node_netns();
  const std::string pod = on_host_network ? facts.node.pod_of(journey.process, journey.start)
                                          : facts.node.pod_in(journey.client_netns, journey.start);
  if (pod.empty()) return std::nullopt;
  const ClusterDns& cluster = facts.node.cluster_dns();
  if (cluster.addresses.empty() || holds(cluster.addresses, server)) return std::nullopt;
  const std::string& name = journey.dns.question->name;
  // A cache in the pod or on the node may well know the cluster's names.
  const bool is_cluster_name =
      !cluster.domain.empty() && lower_case(name).ends_with("." + cluster.domain) && server.reaches_others();
  const bool is_nodes_loopback = !on_host_network && server.is_loopback() && facts.dropped() != nullptr &&
                                 facts.found_no_socket(*facts.dropped());
  if (!is_cluster_name && !is_nodes_loopback) return std::nullopt;
  const ResolverRole role = facts.node.resolver_role(journey.client_netns, journey.process.pid, server);
  if (!role.of_client || role.of_cluster || (is_nodes_loopback ? !role.of_node : facts.service().exists()))
    return std::nullopt;

  // A resolver also asks the other servers that its file names.
  if (any_of(cluster.addresses, [&](const Address& own) {
        return facts.node.resolver_role(journey.client_netns, journey.process.pid, own).of_client;
      }))
    return std::nullopt;

  const std::string wanted = cluster.addresses.front().to_string();
  return Finding{
      .confidence = Confidence::inferred,
      .explanation = fmt::format("the resolv.conf of pod {} names {}{}, and not the cluster's DNS at {}; {}",
                                 pod, server.to_string(), role.of_node ? ", as the node's does" : "", wanted,
                                 is_nodes_loopback ? "that address is the pod's own, where nothing listens"
                                                   : name + " is a name in the cluster"),
      .confirm = "dnstrace pods",
      .fix = fmt::format(
          "set the pod's dnsPolicy to {}{}", on_host_network ? "ClusterFirstWithHostNet" : "ClusterFirst",
          is_nodes_loopback
              ? "; if it must be Default, point the kubelet's resolvConf at a file with the real resolvers"
              : ""),
      .evidence = {
          {"resolver", {{"pod", pod}, {"nameserver", server.to_string()}, {"cluster_dns", wanted}}}}};
}

}  // namespace

Cause wrong_nameserver() {
  return {.id = "wrong-nameserver",
          .rank = 120,
          .meaning =
              "A pod's resolv.conf names a server that is not the cluster's, and the pod asked it for a "
              "cluster name, or it is the node's own loopback resolver.",
          .names = "the pod's nameserver, and the cluster's DNS address",
          .usual_fix =
              "Set the pod's dnsPolicy to ClusterFirst, or to ClusterFirstWithHostNet on the host's network.",
          .test = find_wrong_nameserver,
          .keeps_symptom = true};
}

}  // namespace dnstrace::causes
