// kube-proxy's iptables mode, through iptables-nft or iptables-legacy.
#include "base/text.h"
#include "dataplane/plugin.h"
#include "dataplane/service_comment.h"

namespace dnstrace::plugins {
namespace {

class KubeProxyIptables final : public Plugin {
 public:
  KubeProxyIptables() : Plugin(Role::service_proxy, 130) {}

  std::string recognise(NodeState& node, const std::vector<Link>& /*links*/, Time /*now*/) const override {
    for (const uint8_t family : {kFamilyIpv4, kFamilyIpv6}) {
      if (node.has_chain(node.node_netns(), {Engine::nft, family, "nat"}, "KUBE-SERVICES"))
        return "kube-proxy iptables";
      if (node.has_chain(node.node_netns(), {Engine::legacy, family, "nat"}, "KUBE-SERVICES"))
        return "kube-proxy iptables-legacy";
    }
    return "";
  }

  std::optional<RuleMeaning> meaning_of(const RuleHit& hit) const override {
    using enum RuleMeaning::Purpose;
    const Rule& rule = hit.rule;
    if (hit.verdict == "snat")
      return holds(hit.chains, "KUBE-POSTROUTING") ? std::optional(RuleMeaning{service_masquerade})
                                                   : std::nullopt;
    if (contains(rule.comment, " has no endpoints")) return RuleMeaning{no_endpoints};
    if (contains(rule.comment, " has no local endpoints")) return RuleMeaning{no_local_endpoints};
    if (rule.chain.starts_with("KUBE-PROXY-FIREWALL"))
      return RuleMeaning{firewall, "add the client's address to the Service's loadBalancerSourceRanges"};
    if (rule.chain.starts_with("KUBE-FIREWALL") && contains(rule.comment, "localnet"))
      return RuleMeaning{firewall,
                         "the kubelet keeps other machines from 127.0.0.0/8: translate the traffic to "
                         "another address of the node"};
    if (rule.chain.starts_with("KUBE-FORWARD")) return RuleMeaning{invalid_packet};
    return std::nullopt;
  }

  // This is the last proxy to be asked, and it speaks for every mode. A proxy that has failed may leave no
  // sign of itself.
  std::optional<ProxyTerms> proxy_terms(const std::vector<Link>& /*links*/) const override {
    return ProxyTerms{"kube-proxy", "--conntrack-max-per-core", "--ipvs-udp-timeout"};
  }

  std::string_view note_on(std::string_view cause) const override {
    const bool names_proxy = holds(std::array{"no-endpoints", "no-service-rule", "stale-conntrack"}, cause);
    return names_proxy ? "On most nodes the Service proxy is kube-proxy." : "";
  }

  bool describe_service(const Table& table, const std::vector<std::string>& /*chains*/,
                        const std::vector<std::string>& comments, Service& service) const override {
    if (table.name != "nat" && table.name != "filter") return false;
    service.mode = "iptables";
    read_service_name(comments, service);
    return true;
  }
};

}  // namespace

std::unique_ptr<Plugin> kube_proxy_iptables() {
  return std::make_unique<KubeProxyIptables>();
}

}  // namespace dnstrace::plugins
