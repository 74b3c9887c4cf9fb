// Calico routes to each pod's veth, and its agent, Felix, writes policies as netfilter chains.
// docs/assumptions.md says which releases these names and comments were checked against.
#include "base/text.h"
#include "dataplane/plugin.h"
#include "dataplane/policy_chains.h"

namespace dnstrace::plugins {
namespace {

class Calico final : public Plugin {
 public:
  Calico() : Plugin(Role::network, 40) {}

  std::string recognise(NodeState& node, const std::vector<Link>& links, Time now) const override {
    if (has_device(links, "vxlan.calico") || has_device(links, "vxlan-v6.calico")) return "Calico VXLAN";
    if (!has_device(links, "cali")) return "";
    if (any_of(links,
               [](const Link& link) { return link.name == "tunl0" && link.up && !link.addresses.empty(); }))
      return "Calico IPIP";
    const auto routes = node.routes(node.node_netns(), now);
    return any_of(items(routes), [](const Route& route) { return route.protocol == kBird; }) ? "Calico BGP"
                                                                                             : "Calico";
  }

  std::optional<RuleMeaning> meaning_of(const RuleHit& hit) const override {
    using enum RuleMeaning::Purpose;
    using enum RuleMeaning::Direction;
    const std::string& chain = hit.rule.chain;
    if (!is_named(chain, {"cali-"})) return std::nullopt;
    if (hit.rule.checks_reverse_path)
      return RuleMeaning{reverse_path,
                         "send from the pod's own address, or list the other one in its "
                         "cni.projectcalico.org/allowedSourcePrefixes"};
    if (is_named(chain, {"cali-cidr-block"})) return RuleMeaning{no_such_service};
    // With IPVS, a pod's packet for a Service meets the chain of marks and never the dispatch.
    if (is_named(chain, {"cali-from-wl-dispatch", "cali-to-wl-dispatch", "cali-set-endpoint-mark"})) {
      return RuleMeaning{.purpose = pod_not_programmed,
                         .fix =
                             "if it lasts, read calico-node's log on this node; for new pods, set "
                             "policy_setup_timeout_seconds in the CNI configuration",
                         .owner = "Calico",
                         .direction = is_named(chain, {"cali-to-"}) ? ingress : egress};
    }
    if (const std::string_view fix = setting_behind(hit.rule); !fix.empty())
      return RuleMeaning{firewall, fix};
    const bool denies = holds_policy_rules(chain);
    if (!denies && !is_pod_chain(chain)) return std::nullopt;
    // A pod's chain also drops invalid packets, so that is likely if the rule could not be told.
    if (!denies && !hit.tracked && !hit.rule.number) return RuleMeaning{invalid_packet};
    return RuleMeaning{
        .purpose = network_policy,
        .direction = is_named(chain, {"cali-fw-", "cali-po-", "cali-go-", "cali-pro-"}) ? egress : ingress,
        .denies = denies};
  }

  std::vector<std::string> policies_behind(const RuleHit& hit, NodeState& node, Time since) const override {
    const PolicyChains chains{is_pod_chain, is_policy_chain, policy_named_in};
    if (holds_policy_rules(hit.rule.chain)) return {chains.name_of(hit.rule.chain, hit, node, since)};
    return chains.consulted(hit, node, since);
  }

  std::optional<Advice> advise(const Trouble& trouble) const override {
    if (trouble.kind != Trouble::Kind::no_route_to_pod_block || !has_device(trouble.links, "cali"))
      return std::nullopt;
    return Advice{.fix =
                      "restore the route to that pod's block: read the network plugin's log; for BGP, run "
                      "'calicoctl node status' and open TCP 179"};
  }

  bool routes_pod_blocks(const std::vector<Link>& links, const std::vector<Route>& routes) const override {
    return any_of(links, [](const Link& link) { return link.name.ends_with(".calico"); }) ||
           any_of(routes,
                  [](const Route& route) { return route.protocol == kBird || route.protocol == kFelix; });
  }

  std::string_view note_on(std::string_view cause) const override {
    if (cause == "blackhole-route")
      return "Calico blackholes its own blocks, so this is how a pod without its route looks.";
    if (cause == "forwarding-off") return "Calico's pods depend on proxy ARP.";
    return cause == "missing-pod-route" ? "Under Calico, look at the BGP sessions." : "";
  }

 private:
  // Values of a route's `protocol`.
  static constexpr uint8_t kBird = 12;
  static constexpr uint8_t kFelix = 80;

  // Felix's nftables mode puts the layer in front of each name.
  static bool is_named(std::string_view chain, std::initializer_list<std::string_view> prefixes) {
    for (const std::string_view layer : {"filter-", "raw-", "mangle-"}) {
      if (chain.starts_with(layer)) chain.remove_prefix(layer.size());
    }
    return starts_with_any(chain, prefixes);
  }

  static bool is_pod_chain(std::string_view chain) { return is_named(chain, {"cali-fw-", "cali-tw-"}); }
  static bool is_policy_chain(std::string_view chain) { return is_named(chain, {"cali-po-", "cali-pi-"}); }

  // A policy's chain, a group of policies, or a profile.
  static bool holds_policy_rules(std::string_view chain) {
    return is_policy_chain(chain) || is_named(chain, {"cali-go-", "cali-gi-", "cali-pro-", "cali-pri-"});
  }

  // A policy's first rule says "Policy shop/knp.default.web egress".
  static std::string_view policy_named_in(std::string_view comment) {
    const auto words = split(comment, " ");
    return words.size() == 3 && is_policy_direction(words[2]) ? words[1] : "";
  }

  // For a rule that one of Calico's settings brings, how to change that. Empty for any other.
  static std::string_view setting_behind(const Rule& rule) {
    struct KnownRule {
      std::string_view chain;    // its start
      std::string_view comment;  // a part of it
      std::string_view fix;
    };
    constexpr std::string_view kUnknownNode =
        "Calico takes tunnel packets only from its nodes' addresses: make the sender's Node resource hold "
        "the address that it sends from (IP_AUTODETECTION_METHOD), and keep NAT out from between the nodes";
    constexpr std::string_view kFromPod =
        "Calico keeps pods from sending tunnel packets: use another port, or set "
        "allowVXLANPacketsFromWorkloads or allowIPIPPacketsFromWorkloads in the FelixConfiguration";
    constexpr std::string_view kHostEndpoint =
        "the node's interface is a Calico host endpoint: allow this traffic in a GlobalNetworkPolicy that "
        "selects it";
    static constexpr auto kRules = std::to_array<KnownRule>({
        {"cali-INPUT", "from non-Calico hosts", kUnknownNode},
        {"cali-INPUT", "from non-allowed hosts", kUnknownNode},
        {"cali-", "encapped packets", kFromPod},
        {"cali-", "encapsulated packets", kFromPod},
        {"cali-", "admin disabled",
         "Calico holds the pod's endpoint to be down: check that its veth is up, and read calico-node's log"},
        {"cali-", "packet rate limit",
         "raise the packet rate in the pod's qos.projectcalico.org annotations"},
        {"cali-", "connection limit",
         "raise the connection limit in the pod's qos.projectcalico.org annotations"},
        {"cali-wl-to-host", "",
         "Calico keeps pods from reaching their own node: set defaultEndpointToHostAction to Accept in the "
         "FelixConfiguration"},
        {"cali-from-endpoint-mark", "",
         "the packet's mark names no endpoint of Calico's: find the program that sets bits of Felix's "
         "iptablesMarkMask, and move one of the two masks"},
        {"cali-fh-", "", kHostEndpoint},
        {"cali-th-", "", kHostEndpoint},
        {"cali-fhfw-", "", kHostEndpoint},
        {"cali-thfw-", "", kHostEndpoint},
    });
    const KnownRule* known = first_of(kRules, [&](const KnownRule& each) {
      return is_named(rule.chain, {each.chain}) && contains(rule.comment, each.comment);
    });
    return known != nullptr ? known->fix : "";
  }
};

}  // namespace

std::unique_ptr<Plugin> calico() {
  return std::make_unique<Calico>();
}

}  // namespace dnstrace::plugins
