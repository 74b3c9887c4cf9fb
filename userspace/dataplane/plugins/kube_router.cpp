// kube-router puts pods on a bridge, and writes policies as netfilter chains. docs/assumptions.md says which
// releases these names and comments were checked against.
#include "base/text.h"
#include "dataplane/plugin.h"
#include "dataplane/policy_chains.h"

namespace dnstrace::plugins {
namespace {

class KubeRouter final : public Plugin {
 public:
  KubeRouter() : Plugin(Role::network, 50) {}

  std::string recognise(NodeState& /*node*/, const std::vector<Link>& links, Time /*now*/) const override {
    return has_device(links, "kube-bridge") ? "kube-router" : "";
  }

  std::optional<RuleMeaning> meaning_of(const RuleHit& hit) const override {
    using enum RuleMeaning::Purpose;
    const std::string& chain = hit.rule.chain;
    if (chain.starts_with("KUBE-ROUTER-SERVICES")) return RuleMeaning{no_such_service};
    if (chain.starts_with("KUBE-NWPLCY-TAIL"))
      return RuleMeaning{.purpose = pod_not_programmed,
                         .fix = "if it lasts, read kube-router's log on this node",
                         .owner = "kube-router"};
    if (chain.starts_with("KUBE-NWPLCY-COMMON") || (is_pod_chain(chain) && !hit.tracked && !hit.rule.number))
      return RuleMeaning{invalid_packet};
    // It marks what its policies allow, and before 2.11 a shared chain may refuse the rest.
    if (!is_policy_chain(chain) && !is_pod_chain(chain) && !chain.starts_with("KUBE-ROUTER-"))
      return std::nullopt;
    // One chain serves both directions. Since 2.11 its rule names the pod: "shop/cart reject".
    const std::string& comment = hit.rule.comment;
    return RuleMeaning{.purpose = network_policy,
                       .pod = comment.substr(0, comment.find(' ')),
                       .denies = is_policy_chain(chain)};
  }

  bool holds_service_addresses(const Link& link) const override { return link.name == "kube-dummy-if"; }

  std::optional<ProxyTerms> proxy_terms(const std::vector<Link>& links) const override {
    if (!any_of(links, [&](const Link& link) { return holds_service_addresses(link); })) return std::nullopt;
    return ProxyTerms{.name = "kube-router", .ipvs_udp_timeout_option = "--service-udp-timeout"};
  }

  std::vector<std::string> policies_behind(const RuleHit& hit, NodeState& node, Time since) const override {
    const PolicyChains chains{is_pod_chain, is_policy_chain, policy_named_in};
    if (is_policy_chain(hit.rule.chain)) return {chains.name_of(hit.rule.chain, hit, node, since)};
    return chains.consulted(hit, node, since);
  }

 private:
  static bool is_pod_chain(std::string_view chain) { return chain.starts_with("KUBE-POD-FW-"); }

  // Three chains of that form are shared by all pods.
  static bool is_policy_chain(std::string_view chain) {
    return chain.starts_with("KUBE-NWPLCY-") &&
           !starts_with_any(chain, {"KUBE-NWPLCY-DEFAULT", "KUBE-NWPLCY-COMMON", "KUBE-NWPLCY-TAIL"});
  }

  // A policy's rule says "shop/web egress any", or before 2.11 "... by policy name web ...". The jump to it
  // says "shop/web policy", or "run through nw policy web".
  static std::string_view policy_named_in(std::string_view comment) {
    const auto words = split(comment, " ");
    if (words.size() >= 2 && contains(words[0], "/") &&
        (is_policy_direction(words[1]) || words[1] == "policy"))
      return words[0];
    for (const std::string_view lead : {"by policy name ", "run through nw policy "}) {
      const size_t start = comment.find(lead);
      if (start == std::string_view::npos) continue;
      if (const auto rest = split(comment.substr(start + lead.size()), " "); !rest.empty())
        return rest.front();
    }
    return {};
  }
};

}  // namespace

std::unique_ptr<Plugin> kube_router() {
  return std::make_unique<KubeRouter>();
}

}  // namespace dnstrace::plugins
