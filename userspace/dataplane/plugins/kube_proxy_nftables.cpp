// kube-proxy's nftables mode, which has a table of its own.
#include <fmt/core.h>

#include "dataplane/plugin.h"
#include "dataplane/service_comment.h"
#include "model/names.h"

namespace dnstrace::plugins {
namespace {

class KubeProxyNftables final : public Plugin {
 public:
  KubeProxyNftables() : Plugin(Role::service_proxy, 120) {}

  std::string recognise(NodeState& node, const std::vector<Link>& /*links*/, Time /*now*/) const override {
    const auto has_table = [&](uint8_t family) {
      return node.has_chain(node.node_netns(), {Engine::nft, family, kTable}, "services");
    };
    return has_table(kFamilyIpv4) || has_table(kFamilyIpv6) ? "kube-proxy nftables" : "";
  }

  std::optional<RuleMeaning> meaning_of(const RuleHit& hit) const override {
    using enum RuleMeaning::Purpose;
    const std::string& chain = hit.rule.chain;
    if (hit.verdict == "snat")
      return hit.table.name == kTable ? std::optional(RuleMeaning{service_masquerade}) : std::nullopt;
    if (chain.starts_with("cluster-ips-check")) return RuleMeaning{no_such_service};
    if (!holds(hit.chains, kEndpointsCheck) || (chain != "reject-chain" && chain != kEndpointsCheck))
      return std::nullopt;
    // Its map rejects a Service that has no endpoints at all, and drops one that has them only on other
    // nodes.
    RuleMeaning meaning{hit.verdict == "drop" ? no_local_endpoints : no_endpoints};
    if (hit.table.name == kTable)
      meaning.confirm =
          fmt::format("nft list map {} {} no-endpoint-services", family_name(hit.table.family), kTable);
    return meaning;
  }

  bool describe_service(const Table& table, const std::vector<std::string>& chains,
                        const std::vector<std::string>& comments, Service& service) const override {
    // The iptables mode uses iptables' own names for its tables, in either engine.
    if (table.name == "nat" || table.name == "filter") return false;
    service.mode = "nftables";
    if (service.name.empty())
      any_of(chains, [&](const std::string& chain) { return read_chain_name(chain, service); });
    read_service_name(comments, service);
    return true;
  }

 private:
  static constexpr const char* kTable = "kube-proxy";
  static constexpr std::string_view kEndpointsCheck = "service-endpoints-check";

  // "service-FY5PMXPG-kube-system/kube-dns/udp/dns", and for an endpoint the same with "__IP/PORT".
  static bool read_chain_name(std::string_view chain, Service& service) {
    constexpr size_t kHashSize = 8;
    const size_t dash = chain.find('-');
    if (dash == std::string_view::npos || chain.size() < dash + kHashSize + 2 ||
        chain[dash + kHashSize + 1] != '-')
      return false;
    chain = chain.substr(dash + kHashSize + 2);
    chain = chain.substr(0, chain.find("__"));
    for (const std::string_view protocol : {"/udp/", "/tcp/"}) {
      const size_t end = chain.rfind(protocol);
      if (end == std::string_view::npos) continue;
      service.name = chain.substr(0, end);
      service.port_name = chain.substr(end + protocol.size());
      return true;
    }
    return false;
  }
};

}  // namespace

std::unique_ptr<Plugin> kube_proxy_nftables() {
  return std::make_unique<KubeProxyNftables>();
}

}  // namespace dnstrace::plugins
