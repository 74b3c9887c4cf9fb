#include "analysis/data_path.h"

#include "base/lists.h"

namespace dnstrace {
namespace {

std::string plugin_of(const std::vector<Link>& links, const std::vector<Route>& routes) {
  const auto has = [&](std::string_view prefix) {
    return any_of(links, [&](const Link& link) { return link.master == 0 && link.name.starts_with(prefix); });
  };
  if (any_of(links, [](const Link& link) {
        return link.xdp && (link.xdp->name.starts_with("_transit") || link.xdp->name.starts_with("_agent"));
      }))
    return "Mizar";
  if (has("cilium_host")) return "Cilium";
  if (has("flannel")) return has("cali") ? "Canal" : "flannel";
  if (has("bpfin.cali")) return "Calico eBPF";
  if (has("vxlan.calico") || has("vxlan-v6.calico")) return "Calico VXLAN";
  if (has("cali")) {
    if (any_of(links,
               [](const Link& link) { return link.name == "tunl0" && link.up && !link.addresses.empty(); }))
      return "Calico IPIP";
    return any_of(routes, [](const Route& route) { return route.protocol == Route::kBird; }) ? "Calico BGP"
                                                                                             : "Calico";
  }
  if (has("kube-bridge")) return "kube-router";
  const Link* port = first_of(links, [](const Link& link) { return link.is_pair() && link.hairpin; });
  const Link* bridge = port != nullptr ? find_link(links, port->master) : nullptr;
  return bridge != nullptr ? "bridge " + bridge->name : "";
}

std::string_view proxy_mode_of(NodeState& node, const std::vector<Link>& links, Time now) {
  const NetnsId netns = node.node_netns();
  // The IPVS mode has iptables chains too.
  if (find_link(links, "kube-ipvs0") != nullptr || !items(node.ipvs_services(netns, now)).empty())
    return "IPVS";
  for (const uint8_t family : {kFamilyIpv4, kFamilyIpv6}) {
    if (node.has_chain(netns, {Engine::nft, family, "kube-proxy"}, "services")) return "nftables";
    if (node.has_chain(netns, {Engine::nft, family, "nat"}, "KUBE-SERVICES")) return "iptables";
    if (node.has_chain(netns, {Engine::legacy, family, "nat"}, "KUBE-SERVICES")) return "iptables-legacy";
  }
  return "";
}

}  // namespace

std::vector<std::string> detect_data_path(NodeState& node, Time now) {
  const auto links = node.links(node.node_netns(), now);
  const std::string plugin = plugin_of(items(links), items(node.routes(node.node_netns(), now)));
  const std::string_view mode = proxy_mode_of(node, items(links), now);
  return {plugin.empty() ? "network plugin unknown" : plugin,
          mode.empty() ? "no kube-proxy rules" : "kube-proxy " + std::string(mode)};
}

}  // namespace dnstrace
