// The rule that dropped the packet belongs to Calico or kube-router.
#include "analysis/causes/plugin_policy.h"

#include <fmt/core.h>

#include "analysis/causes/catalogue.h"
#include "analysis/causes/deciding_rule.h"
#include "base/lists.h"

namespace dnstrace::causes {
namespace {

enum class Direction : uint8_t { unknown, egress, ingress };

// Calico's nftables mode puts the layer in front of each name.
std::string_view bare(std::string_view chain) {
  constexpr std::string_view kLayer = "filter-";
  return chain.starts_with(kLayer) ? chain.substr(kLayer.size()) : chain;
}

bool starts_with_any(std::string_view chain, std::initializer_list<std::string_view> prefixes) {
  return any_of(prefixes, [&](std::string_view prefix) { return bare(chain).starts_with(prefix); });
}

bool is_policy_chain(std::string_view chain) {
  return starts_with_any(
      chain, {"cali-po-", "cali-pi-", "cali-go-", "cali-gi-", "cali-pro-", "cali-pri-", "KUBE-NWPLCY-"});
}

bool is_pod_chain(std::string_view chain) {
  return starts_with_any(chain, {"cali-fw-", "cali-tw-", "KUBE-POD-FW-"});
}

std::string_view word_after(std::string_view text, std::string_view lead) {
  const size_t start = text.find(lead);
  if (start == std::string_view::npos) return {};
  const auto words = split(text.substr(start + lead.size()), " ;");
  return words.empty() ? std::string_view() : words.front();
}

// Long names are hashed in a chain's name, and spelled out in a comment: "Policy shop/knp.default.web
// egress".
std::string policy_name(const Case& facts, const DecidingRule& culprit, const std::string& chain) {
  for (const Rule& rule : facts.node.rules_of(culprit.netns, culprit.table, chain, facts.journey.start)) {
    for (const std::string_view comment : split(rule.comment, ";")) {
      const auto words = split(comment, " ");
      if (words.size() == 3 && (words[2] == "egress" || words[2] == "ingress")) return std::string(words[1]);
      if (const std::string_view name = word_after(comment, "by policy name "); !name.empty())
        return std::string(name);
    }
  }
  return chain;
}

// Those that were consulted for this pod: the one that denied, or all that failed to allow.
std::vector<std::string> policies_of(const Case& facts, const DecidingRule& culprit) {
  if (is_policy_chain(culprit.rule.chain)) return {policy_name(facts, culprit, culprit.rule.chain)};
  std::vector<std::string> names;
  for (auto chain = culprit.chains.rbegin(); chain != culprit.chains.rend() && !is_pod_chain(*chain);
       ++chain) {
    if (starts_with_any(*chain, {"cali-po-", "cali-pi-", "KUBE-NWPLCY-"}))
      add_once(names, policy_name(facts, culprit, *chain));
  }
  std::reverse(names.begin(), names.end());
  return names;
}

Direction direction_of(const Case& facts, const DecidingRule& culprit, const Hop& drop) {
  if (starts_with_any(culprit.rule.chain, {"cali-fw-", "cali-po-", "cali-go-", "cali-pro-"}))
    return Direction::egress;
  if (starts_with_any(culprit.rule.chain, {"cali-"})) return Direction::ingress;
  // kube-router has one chain for both directions.
  const bool from_pod = facts.node.find_pod(drop.netns, drop.tuple.src.address, drop.time).has_value();
  const bool to_pod = facts.node.find_pod(drop.netns, drop.tuple.dst.address, drop.time).has_value();
  return from_pod == to_pod ? Direction::unknown : from_pod ? Direction::egress : Direction::ingress;
}

std::optional<Finding> network_policy(const Case& facts) {
  const DecidingRule* culprit = dropping_rule(facts);
  if (culprit == nullptr ||
      !enforces_policy(culprit->rule, facts.dropped()->last().conntrack != Conntrack::none))
    return std::nullopt;
  const Hop& drop = facts.dropped()->last();
  const Direction direction = direction_of(facts, *culprit, drop);
  const bool known = direction != Direction::unknown;
  const std::string side = !known ? "" : direction == Direction::egress ? "egress" : "ingress";
  const Address& address = (direction == Direction::egress ? drop.tuple.src : drop.tuple.dst).address;
  std::string pod = known ? facts.node.pod_at(address, drop.time) : "";
  if (known && pod.empty()) pod = address.to_string();
  const std::vector<std::string> policies = policies_of(facts, *culprit);
  const std::string traffic = fmt::format("{} from {} to {}", name_of(facts.journey.protocol),
                                          drop.tuple.src.address.to_string(), drop.tuple.dst.to_string());

  Finding finding = culprit->finding(
      facts,
      fmt::format("{}{} {} {}: {}",
                  known ? fmt::format("the {} policy of pod {}", side, pod)
                        : "the network policy of one of the two pods",
                  policies.empty() ? "" : " (" + list_briefly(policies) + ")",
                  is_policy_chain(culprit->rule.chain) ? "denies" : "does not allow", traffic,
                  culprit->account(facts)),
      facts.journey.kind == Kind::dns
          ? fmt::format("allow UDP and TCP port {} to the DNS pods in {} NetworkPolicy; a policy sees the "
                        "backend, not the Service's address",
                        facts.backend().port, direction == Direction::ingress ? "their own" : "the client's")
          : fmt::format("allow {} in that pod's NetworkPolicy", traffic));
  finding.evidence.push_back(
      {"policy", {{"pod", text_or_null(pod)}, {"direction", text_or_null(side)}, {"policies", policies}}});
  return finding;
}

std::optional<Finding> cni_not_ready(const Case& facts) {
  const DecidingRule* culprit = dropping_rule(facts);
  if (culprit == nullptr) return std::nullopt;
  const std::string_view chain = bare(culprit->rule.chain);
  const bool is_dispatch =
      chain.starts_with("cali-from-wl-dispatch") || chain.starts_with("cali-to-wl-dispatch");
  if (!is_dispatch && !(chain.starts_with("cali-") && contains(culprit->rule.comment, "Unknown interface")))
    return std::nullopt;

  const Passage passage = passages_of(*facts.dropped()).back();
  const Hop* on_pod_link = chain.starts_with("cali-to-") ? passage.routing() : passage.entrance();
  const Hop& hop = on_pod_link != nullptr ? *on_pod_link : passage.last();
  const std::string device(hop.device.view());
  const auto link = facts.link_at(hop);
  Finding finding = culprit->finding(
      facts,
      fmt::format("Calico has not programmed interface {}{} yet: {}", device,
                  link && link->age ? fmt::format(", which is {} old,", format_duration(*link->age)) : "",
                  culprit->account(facts)),
      "if it lasts, read calico-node's log on this node; for new pods, set policy_setup_timeout_seconds in "
      "the CNI configuration");
  finding.evidence.push_back({"link", {{"device", device}}});
  return finding;
}

}  // namespace

const CauseRule kNetworkPolicy{"network-policy",
                               "A rule in Calico's or kube-router's policy chains dropped the packet.",
                               "the pod, the direction, and the policies that were consulted",
                               "Allow UDP and TCP to the DNS pods' port in a NetworkPolicy. Policies see the "
                               "backend's address, not the Service's.",
                               network_policy};

const CauseRule kCniNotReady{
    "cni-not-ready", "Calico drops traffic on an interface that it has not programmed yet.",
    "the device and the rule",
    "Check calico-node on this node, and make the CNI wait for policy before a pod starts.", cni_not_ready};

}  // namespace dnstrace::causes

namespace dnstrace {

// A pod's chain also drops invalid packets, tunnels from the pod, and floods.
bool enforces_policy(const Rule& rule, bool tracked) {
  using namespace causes;
  if (is_policy_chain(rule.chain)) return true;
  const std::string& comment = rule.comment;
  // kube-router marks what its policies allow, and a shared chain may refuse the rest.
  if (!is_pod_chain(rule.chain)) return rule.chain.starts_with("KUBE-ROUTER-");
  if (contains(comment, "no policies passed") || contains(comment, "no profiles matched")) return true;
  constexpr std::array<std::string_view, 4> kOtherReasons{"encapped", "encapsulated", "admin disabled",
                                                          "rate limit"};
  return tracked && !any_of(kOtherReasons, [&](std::string_view part) { return contains(comment, part); });
}

}  // namespace dnstrace
