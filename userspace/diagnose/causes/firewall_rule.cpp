#include "diagnose/cause.h"
#include "diagnose/evidence/firewall.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_firewall_rule(const Case& facts) {
  return blame_firewall(facts, false);
}

}  // namespace

Cause firewall_rule() {
  return {
      .id = "firewall-rule",
      .rank = 1200,
      .meaning =
          "A netfilter rule dropped or rejected the packet, in any table, engine or namespace. Tunnel "
          "packets count too.",
      .names = "the engine, table, chain, rule and comment, and the chains jumped through",
      .usual_fix = "Accept the traffic ahead of that rule, or remove the rule in the program that wrote it.",
      .test = find_firewall_rule,
      .judges_untraced = true,
      .follows_rule_changes = true,
      .ignores_client_port = true};
}

}  // namespace dnstrace::causes
