// The rule that dropped the packet belongs to Calico or kube-router.
#include <fmt/core.h>

#include "analysis/causes/catalogue.h"
#include "analysis/causes/deciding_rule.h"
#include "base/lists.h"

namespace dnstrace::causes {
namespace {

enum class Direction : uint8_t { unknown, egress, ingress };

std::string_view word_after(std::string_view text, std::string_view lead) {
  const size_t start = text.find(lead);
  if (start == std::string_view::npos) return {};
  const auto words = split(text.substr(start + lead.size()), " ;");
  return words.empty() ? std::string_view() : words.front();
}

// Calico writes "Policy shop/knp.default.web egress" in a policy's first rule. kube-router writes "shop/web
// egress any", and before 2.11 "... by policy name web ...". Its jump says "shop/web policy", or "run through
// nw policy web".
std::string_view policy_named_in(std::string_view comments) {
  for (const std::string_view comment : split(comments, ";")) {
    const auto words = split(comment, " ");
    const auto is_direction = [](std::string_view word) { return word == "egress" || word == "ingress"; };
    if (words.size() == 3 && is_direction(words[2])) return words[1];
    if (words.size() >= 2 && contains(words[0], "/") && (is_direction(words[1]) || words[1] == "policy"))
      return words[0];
    for (const std::string_view lead : {"by policy name ", "run through nw policy "}) {
      if (const std::string_view name = word_after(comment, lead); !name.empty()) return name;
    }
  }
  return {};
}

// A chain's name holds only a hash of a long name. A policy that allows nothing has no rules, and then only
// the jump to it names it.
std::string policy_name(const Case& facts, const DecidingRule& culprit, const std::string& chain) {
  for (const std::string& holder : {chain, culprit.rule.chain}) {
    for (const Rule& rule : facts.node.rules_of(culprit.netns, culprit.table, holder, facts.journey.start)) {
      const std::string_view name =
          holder == chain || rule.jumps_to == chain ? policy_named_in(rule.comment) : "";
      if (!name.empty()) return std::string(name);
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
    if (is_policy_chain(*chain) && is_named(*chain, {"cali-po-", "cali-pi-", "KUBE-NWPLCY-"}))
      add_once(names, policy_name(facts, culprit, *chain));
  }
  std::reverse(names.begin(), names.end());
  return names;
}

Direction direction_of(const Case& facts, const DecidingRule& culprit, const Hop& drop) {
  if (is_named(culprit.rule.chain, {"cali-fw-", "cali-po-", "cali-go-", "cali-pro-"}))
    return Direction::egress;
  if (is_named(culprit.rule.chain, {"cali-"})) return Direction::ingress;
  // kube-router has one chain for both directions. Since 2.11 its rule names the pod: "shop/cart reject".
  const auto refuses_for = [&](const Endpoint& end) {
    const std::string pod = facts.node.pod_at(end.address, drop.time);
    return !pod.empty() && culprit.rule.comment.starts_with(pod + " ");
  };
  if (refuses_for(drop.tuple.src)) return Direction::egress;
  if (refuses_for(drop.tuple.dst)) return Direction::ingress;
  const bool from_pod = facts.node.find_pod(drop.netns, drop.tuple.src.address, drop.time).has_value();
  const bool to_pod = facts.node.find_pod(drop.netns, drop.tuple.dst.address, drop.time).has_value();
  return from_pod == to_pod ? Direction::unknown : from_pod ? Direction::egress : Direction::ingress;
}

std::optional<Finding> network_policy(const Case& facts) {
  const DecidingRule* culprit = dropping_rule(facts, RuleMeaning::network_policy);
  if (culprit == nullptr) return std::nullopt;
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
  const DecidingRule* culprit = dropping_rule(facts, RuleMeaning::pod_not_programmed);
  if (culprit == nullptr) return std::nullopt;
  const std::string& chain = culprit->rule.chain;
  if (!is_named(chain, {"cali-"})) {
    return culprit->finding(
        facts,
        "kube-router has not programmed the policies of one of the two pods yet, and denies by default: " +
            culprit->account(facts),
        "if it lasts, read kube-router's log on this node");
  }
  const Passage passage = passages_of(*facts.dropped()).back();
  const Hop* on_pod_link = is_named(chain, {"cali-to-"}) ? passage.routing() : passage.entrance();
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
    "cni-not-ready", "Calico or kube-router drops the traffic of a pod that it has not programmed yet.",
    "the device and the rule",
    "Check the plugin's agent on this node, and make the CNI wait for policy before a pod starts.",
    cni_not_ready};

}  // namespace dnstrace::causes
