// A netfilter rule or a chain's policy dropped the packet.
#include <fmt/core.h>

#include "analysis/causes/catalogue.h"
#include "analysis/causes/deciding_rule.h"
#include "model/names.h"

namespace dnstrace::causes {
namespace {

std::string describe_traffic(const Hop& hop, Protocol protocol) {
  constexpr std::array<std::string_view, 4> kCarriers{"", "IP protocol 4", "UDP 4789 or 8472", "UDP 6081"};
  if (hop.tunnel != Tunnel::none)
    return fmt::format("{} packets ({}) between the nodes", name_of(hop.tunnel),
                       kCarriers[static_cast<size_t>(hop.tunnel)]);
  if (hop.leg == Leg::reply)
    return fmt::format("replies from {} to {}", hop.tuple.src.to_string(), hop.tuple.dst.address.to_string());
  return fmt::format("{} from {} to {}", name_of(protocol), hop.tuple.src.address.to_string(),
                     hop.tuple.dst.to_string());
}

std::optional<Finding> blame_firewall(const Case& facts, bool policy) {
  const DecidingRule* culprit = dropping_rule(facts, RuleMeaning::firewall);
  if (culprit == nullptr || culprit->is_policy != policy) return std::nullopt;
  const Fate& fate = *facts.dropped();
  std::string ending = policy ? "; no rule accepted it" : "";
  if (const Hop* reject = fate.find_last(Step::reject))
    ending = fmt::format(", with ICMP {}", name_of(reject->rejection));
  const std::string_view fix = owners_fix(culprit->rule, fate.last().conntrack != Conntrack::none);
  return culprit->finding(
      facts, fmt::format("{}{}", culprit->account(facts), ending),
      !fix.empty()
          ? std::string(fix)
          : fmt::format("accept {} {}", describe_traffic(fate.last(), facts.journey.protocol),
                        policy ? "in that chain; an accept in another table does not override it"
                               : "ahead of that rule, or remove the rule in the program that wrote it"));
}

std::optional<Finding> firewall_rule(const Case& facts) {
  return blame_firewall(facts, false);
}

std::optional<Finding> firewall_policy(const Case& facts) {
  return blame_firewall(facts, true);
}

}  // namespace

const CauseRule kFirewallRule{
    "firewall-rule",
    "A netfilter rule dropped or rejected the packet, in any table, engine or namespace. Tunnel packets "
    "count too.",
    "the engine, table, chain, rule and comment, and the chains jumped through",
    "Accept the traffic ahead of that rule, or remove the rule in the program that wrote it.", firewall_rule};

const CauseRule kFirewallPolicy{
    "firewall-policy",
    "No rule decided, and a chain's policy dropped the packet. Docker and ufw leave FORWARD that way.",
    "the engine, table and chain",
    "Accept pod traffic in that chain. An accept in another table or engine does not override it.",
    firewall_policy};

}  // namespace dnstrace::causes
