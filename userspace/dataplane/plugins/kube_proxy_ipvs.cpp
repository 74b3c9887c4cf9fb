// kube-proxy's IPVS mode. It writes iptables chains too, so it is asked before the iptables mode.
#include "dataplane/plugin.h"

namespace dnstrace::plugins {
namespace {

class KubeProxyIpvs final : public Plugin {
 public:
  KubeProxyIpvs() : Plugin(Role::service_proxy, 110) {}

  std::string recognise(NodeState& node, const std::vector<Link>& links, Time now) const override {
    const bool is_used = find_link(links, kServiceDevice) != nullptr ||
                         !items(node.ipvs_services(node.node_netns(), now)).empty();
    return is_used ? "kube-proxy IPVS" : "";
  }

  std::optional<RuleMeaning> meaning_of(const RuleHit& hit) const override {
    using enum RuleMeaning::Purpose;
    if (hit.rule.chain.starts_with("KUBE-IPVS-FILTER")) return RuleMeaning{no_such_service};
    if (hit.rule.chain.starts_with("KUBE-SOURCE-RANGES-FIREWALL"))
      return RuleMeaning{firewall, "add the client's address to the Service's loadBalancerSourceRanges"};
    return std::nullopt;
  }

  bool holds_service_addresses(const Link& link) const override { return link.name == kServiceDevice; }

  std::map<Address, Service> services_on(Protocol protocol, uint16_t port, NodeState& node, NetnsId netns,
                                         Time since) const override {
    std::map<Address, Service> found;
    const auto all = node.ipvs_services(netns, since);
    for (const IpvsService& each : items(all)) {
      if (each.protocol != protocol || each.address.port != port) continue;
      found[each.address.address] = {
          .balancer = Service::Balancer::ipvs, .mode = "ipvs", .backends = each.servers, .complete = true};
    }
    return found;
  }

 private:
  static constexpr std::string_view kServiceDevice = "kube-ipvs0";
};

}  // namespace

std::unique_ptr<Plugin> kube_proxy_ipvs() {
  return std::make_unique<KubeProxyIpvs>();
}

}  // namespace dnstrace::plugins
