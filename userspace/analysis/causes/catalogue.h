// Every cause that dnstrace can name. Each is one function, which holds its test, its wording and its fix.
#pragma once

#include <span>

#include "analysis/causes/case.h"

namespace dnstrace {

struct CauseRule {
  std::string_view id;  // a contract
  std::optional<Finding> (*test)(const Case& facts);
};

// In the order of testing: the first that fits is the verdict.
std::span<const CauseRule> cause_catalogue();
std::optional<Finding> find_cause(const Case& facts);

namespace causes {

std::optional<Finding> firewall_rule(const Case& facts);
std::optional<Finding> firewall_policy(const Case& facts);
std::optional<Finding> blackhole_route(const Case& facts);
std::optional<Finding> no_route(const Case& facts);
std::optional<Finding> no_listener(const Case& facts);
std::optional<Finding> server_error(const Case& facts);
std::optional<Finding> slow_answer(const Case& facts);
std::optional<Finding> rejected_outside(const Case& facts);
std::optional<Finding> lost_outside(const Case& facts);
std::optional<Finding> server_silent(const Case& facts);
std::optional<Finding> kernel_drop(const Case& facts);

}  // namespace causes
}  // namespace dnstrace
