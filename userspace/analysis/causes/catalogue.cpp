#include "analysis/causes/catalogue.h"

namespace dnstrace {

std::span<const CauseRule> cause_catalogue() {
  static constexpr auto kRules = std::to_array<CauseRule>({
      {"firewall-rule", causes::firewall_rule},
      {"firewall-policy", causes::firewall_policy},
      {"blackhole-route", causes::blackhole_route},
      {"no-route", causes::no_route},
      {"no-listener", causes::no_listener},
      {"server-error", causes::server_error},
      {"slow-answer", causes::slow_answer},
      {"rejected-outside", causes::rejected_outside},
      {"lost-outside", causes::lost_outside},
      {"server-silent", causes::server_silent},
      {"kernel-drop", causes::kernel_drop},
  });
  return kRules;
}

std::optional<Finding> find_cause(const Case& facts) {
  for (const CauseRule& rule : cause_catalogue()) {
    if (std::optional<Finding> finding = rule.test(facts)) {
      finding->cause = rule.id;
      return finding;
    }
  }
  return std::nullopt;
}

}  // namespace dnstrace
