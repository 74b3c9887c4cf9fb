#include "diagnose/cause.h"
#include "diagnose/evidence/firewall.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_firewall_policy(const Case& facts) {
  return blame_firewall(facts, true);
}

}  // namespace

Cause firewall_policy() {
  return {
      .id = "firewall-policy",
      .rank = 1300,
      .meaning =
          "No rule decided, and a chain's policy dropped the packet. Docker and ufw leave FORWARD that way.",
      .names = "the engine, table and chain",
      .usual_fix =
          "Accept pod traffic in that chain. An accept in another table or engine does not override it.",
      .test = find_firewall_policy,
      .judges_untraced = true,
      .follows_rule_changes = true,
      .ignores_client_port = true};
}

}  // namespace dnstrace::causes
