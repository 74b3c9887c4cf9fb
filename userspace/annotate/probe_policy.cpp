#include "annotate/probe_policy.h"

#include "base/lists.h"

namespace dnstrace {
namespace {

// Where a kubelet may find the API server, or a proxy for it, on its own node.
constexpr std::array<uint16_t, 7> kApiPorts{443, 6443, 6444, 7443, 7445, 8443, 16443};

bool is_all_in_one(std::string_view name) {
  return name == "kubelite" || name == "k3s" || name.starts_with("k3s-") || name.starts_with("k3s ");
}

}  // namespace

bool is_probe_target(const VerdictSettings& settings, const Endpoint& destination) {
  return std::any_of(settings.probe_targets.begin(), settings.probe_targets.end(),
                     [&](const Endpoint& target) { return target.covers(destination); });
}

bool is_kubelet(const Process& process) {
  return process.name.view() == "kubelet" || is_all_in_one(process.name.view());
}

bool is_probe(const SocketEvent& connect, const VerdictSettings& settings, NodeState& node) {
  const Endpoint& target = connect.tuple.dst;
  if (is_probe_target(settings, target)) return true;
  if (connect.netns == node.node_netns() && holds(settings.own_probes, connect.tuple.src.port)) return true;
  if (!is_kubelet(connect.process)) return false;
  if (node.find_pod(connect.netns, target.address, connect.time)) return true;
  if (is_all_in_one(connect.process.name.view()) || connect.to_dns_port) return false;

  if (std::any_of(settings.pod_prefixes.begin(), settings.pod_prefixes.end(),
                  [&](const Prefix& prefix) { return prefix.contains(target.address); })) {
    return true;
  }
  // A pod on the host's network.
  const auto links = node.links(connect.netns, connect.time - 5s);
  if (target.address.is_loopback() || has_address(items(links), target.address)) {
    return std::find(kApiPorts.begin(), kApiPorts.end(), target.port) == kApiPorts.end();
  }
  // A pod that is gone, from a block that the node holds.
  const auto routes = node.routes(connect.netns, connect.time);
  const auto covering = covering_routes(items(routes), kMainTable, target.address);
  return !covering.empty() && covering.front()->type == Route::Type::blackhole;
}

}  // namespace dnstrace
