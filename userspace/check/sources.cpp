#include "check/sources.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "base/log.h"

namespace dnstrace {
namespace {

constexpr size_t kSampleSize = 3;

void warn_of(const ResolvConf& conf) {
  for (const std::string& problem : conf.problems) log::warn_once(problem);
}

Source source_in(const LocalPod& pod, LiveNode& node) {
  const auto own = node.pods().resolv_conf_of(pod);
  return {{.from = pod.name.empty() ? node.name_of(pod.netns).label : "pod " + pod.name,
           .netns = pod.netns,
           .pod = pod.name},
          own.value_or(ResolvConf{"its resolv.conf"})};
}

bool uses_cluster_dns(const Source& source) {
  return !source.resolver.servers.empty() && !source.resolver.cluster_domain().empty();
}

Source node_source(const ClusterDns& cluster, LiveNode& node) {
  Source source{{.from = "the node", .netns = node.node_netns()}, node.own_resolv_conf()};
  std::vector<Nameserver>& servers = source.resolver.servers;
  for (auto address = cluster.addresses.rbegin(); address != cluster.addresses.rend(); ++address) {
    if (!source.resolver.names(*address)) servers.insert(servers.begin(), Nameserver{{*address, kDnsPort}});
  }
  return source;
}

// Pods that use the cluster's DNS, from as many Kubernetes namespaces as there is room for.
std::vector<Source> sample(std::vector<LocalPod> pods, const Selection& selection, LiveNode& node) {
  std::erase_if(pods, [&](const LocalPod& pod) {
    return selection.pod_namespaces.empty() ? pod.on_host_network
                                            : !holds(selection.pod_namespaces, namespace_of_pod(pod.name));
  });
  if (selection.pod_namespaces.empty()) {
    // One without a name still shows by its resolv.conf that it is a pod.
    for (const auto& [netns, link] : node.topology(monotonic_now()).pods) {
      if (!any_of(pods, [&, id = netns](const LocalPod& pod) { return pod.netns == id; }))
        pods.push_back({.netns = netns});
    }
  }
  std::map<std::string_view, size_t> taken;
  std::multimap<std::pair<bool, size_t>, Source> ranked;
  for (const LocalPod& pod : pods) {
    Source source = source_in(pod, node);
    source.origin.sampled = true;
    if (!pod.name.empty()) warn_of(source.resolver);
    if (!uses_cluster_dns(source) && (selection.pod_namespaces.empty() || source.resolver.servers.empty()))
      continue;
    const std::pair rank{!uses_cluster_dns(source), taken[namespace_of_pod(pod.name)]++};
    ranked.emplace(rank, std::move(source));
  }
  std::vector<Source> sources;
  for (auto& [rank, source] : ranked) {
    if (sources.size() < kSampleSize) sources.push_back(std::move(source));
  }
  return sources;
}

Result<std::vector<Source>> named_sources(const CheckSettings& settings, const Selection& selection,
                                          const std::vector<LocalPod>& pods, LiveNode& node,
                                          std::vector<std::string>& notes) {
  std::vector<Source> sources;
  for (const LocalPod& pod : pods) {
    if (any_of(selection.pod_globs, [&](const std::string& glob) { return pod_matches(glob, pod.name); }) &&
        (selection.pod_namespaces.empty() || holds(selection.pod_namespaces, namespace_of_pod(pod.name))))
      sources.push_back(source_in(pod, node));
  }
  for (const std::string& path : settings.netns_paths) {
    const auto netns = Netns::open(path);
    if (!netns) return netns.error();
    node.add_netns(path);
    const LocalPod place{.name = node.pod_in(netns->inode(), monotonic_now()), .netns = netns->inode()};
    Source& source = sources.emplace_back(source_in(place, node));
    if (node.pods().resolv_conf_of(place)) continue;
    source.resolver = node.own_resolv_conf();
    if (settings.servers.empty() && netns->inode() != node.node_netns())
      notes.push_back(
          fmt::format("{} has no resolv.conf of its own, so the node's was used", source.origin.from));
  }
  return sources;
}

}  // namespace

Result<std::vector<Source>> choose_sources(const CheckSettings& settings, const Selection& selection,
                                           const ClusterDns& cluster, LiveNode& node,
                                           std::vector<std::string>& notes) {
  const std::vector<LocalPod> pods = node.pods().list();
  const bool is_named = !selection.pod_globs.empty() || !settings.netns_paths.empty();
  auto sources =
      is_named ? named_sources(settings, selection, pods, node, notes) : sample(pods, selection, node);
  if (!sources) return sources;
  if (sources->empty() && (is_named || !selection.pod_namespaces.empty()))
    return Error{"no pod of this node fits --pod and -n and has a nameserver; 'dnstrace pods' lists them"};
  if (sources->empty()) {
    notes.push_back(
        fmt::format("found no pod {}on this node, so the queries were sent from the node itself",
                    pods.empty() ? "with a name " : "with its own network and the cluster's DNS "));
    sources->push_back(node_source(cluster, node));
  }
  for (Source& source : *sources) {
    warn_of(source.resolver);
    if (!settings.servers.empty() || !source.resolver.servers.empty()) continue;
    return Error{fmt::format("{} has no nameserver in {}; name one with --server", source.origin.from,
                             source.resolver.file)};
  }
  return sources;
}

}  // namespace dnstrace
