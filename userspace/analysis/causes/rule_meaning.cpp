// docs/assumptions.md says which releases these names and comments were checked against.
#include "analysis/causes/rule_meaning.h"

#include <array>

#include "base/lists.h"
#include "base/text.h"

namespace dnstrace {
namespace {

struct OwnedRule {
  std::string_view chain;    // its start
  std::string_view comment;  // a part of it
  std::string_view fix;
};

constexpr std::string_view kUnknownNode =
    "Calico takes tunnel packets only from its nodes' addresses: make the sender's Node resource hold the "
    "address "
    "that it sends from (IP_AUTODETECTION_METHOD), and keep NAT out from between the nodes";
constexpr std::string_view kFromPod =
    "Calico keeps pods from sending tunnel packets: use another port, or set allowVXLANPacketsFromWorkloads "
    "or "
    "allowIPIPPacketsFromWorkloads in the FelixConfiguration";
constexpr std::string_view kHostEndpoint =
    "the node's interface is a Calico host endpoint: allow this traffic in a GlobalNetworkPolicy that "
    "selects it";
constexpr std::string_view kSourceRanges =
    "add the client's address to the Service's loadBalancerSourceRanges";
constexpr std::string_view kInvalid =
    "that rule drops what conntrack finds invalid: look for an entry that was deleted or timed out, or for a "
    "way "
    "back that passes this node by";

constexpr auto kOwnedRules = std::to_array<OwnedRule>({
    {"cali-INPUT", "from non-Calico hosts", kUnknownNode},
    {"cali-INPUT", "from non-allowed hosts", kUnknownNode},
    {"cali-", "encapped packets", kFromPod},
    {"cali-", "encapsulated packets", kFromPod},
    {"cali-", "admin disabled",
     "Calico holds the pod's endpoint to be down: check that its veth is up, and read calico-node's log"},
    {"cali-", "packet rate limit", "raise the packet rate in the pod's qos.projectcalico.org annotations"},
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
    {"KUBE-PROXY-FIREWALL", "", kSourceRanges},
    {"KUBE-SOURCE-RANGES-FIREWALL", "", kSourceRanges},
    {"KUBE-FIREWALL", "localnet",
     "the kubelet keeps other machines from 127.0.0.0/8: translate the traffic to another address of the "
     "node"},
    {"KUBE-FORWARD", "", kInvalid},
    {"KUBE-NWPLCY-COMMON", "", kInvalid},
});

const OwnedRule* owned_rule(const Rule& rule) {
  return first_of(kOwnedRules, [&](const OwnedRule& each) {
    return is_named(rule.chain, {each.chain}) && contains(rule.comment, each.comment);
  });
}

bool awaits_plugin(const Rule& rule) {
  // With IPVS, a pod's packet for a Service meets Calico's chain of marks and never its dispatch.
  return is_named(rule.chain, {"cali-from-wl-dispatch", "cali-to-wl-dispatch", "cali-set-endpoint-mark",
                               "KUBE-NWPLCY-TAIL"});
}

bool enforces_policy(const Rule& rule, bool tracked) {
  if (is_policy_chain(rule.chain)) return true;
  // kube-router marks what its policies allow, and before 2.11 a shared chain may refuse the rest.
  if (!is_pod_chain(rule.chain)) return rule.chain.starts_with("KUBE-ROUTER-");
  // A pod's chain also drops invalid packets.
  return tracked || contains(rule.comment, "no policies passed") ||
         contains(rule.comment, "no profiles matched");
}

}  // namespace

bool is_named(std::string_view chain, std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view layer : {"filter-", "raw-", "mangle-"}) {
    if (chain.starts_with(layer)) chain.remove_prefix(layer.size());
  }
  return any_of(prefixes, [&](std::string_view prefix) { return chain.starts_with(prefix); });
}

bool is_policy_chain(std::string_view chain) {
  // kube-router has three chains of that form that all pods share.
  return is_named(chain, {"cali-po-", "cali-pi-", "cali-go-", "cali-gi-", "cali-pro-", "cali-pri-",
                          "KUBE-NWPLCY-"}) &&
         !is_named(chain, {"KUBE-NWPLCY-DEFAULT", "KUBE-NWPLCY-COMMON", "KUBE-NWPLCY-TAIL"});
}

bool is_pod_chain(std::string_view chain) {
  return is_named(chain, {"cali-fw-", "cali-tw-", "KUBE-POD-FW-"});
}

RuleMeaning meaning_of(const Rule& rule, bool tracked) {
  if (rule.checks_reverse_path) return RuleMeaning::reverse_path;
  if (is_named(rule.chain,
               {"cluster-ips-check", "KUBE-IPVS-FILTER", "KUBE-ROUTER-SERVICES", "cali-cidr-block"}))
    return RuleMeaning::no_such_service;
  if (awaits_plugin(rule)) return RuleMeaning::pod_not_programmed;
  return owned_rule(rule) == nullptr && enforces_policy(rule, tracked) ? RuleMeaning::network_policy
                                                                       : RuleMeaning::firewall;
}

std::string_view owners_fix(const Rule& rule, bool tracked) {
  if (const OwnedRule* owned = owned_rule(rule)) return owned->fix;
  return is_pod_chain(rule.chain) && !tracked ? kInvalid : "";
}

}  // namespace dnstrace
