#include "node/rules/parsed_rule.h"

#include "base/lists.h"

namespace dnstrace {

bool ParsedRule::matches_invalid() const {
  const Value invalid = raw_value(uint32_t{1});
  const Value none = raw_value(uint32_t{0});
  // `ct state vmap { invalid : drop, ... }`
  if (map && map->key.size() == 1 && map->key[0].field == Field::conntrack) return true;
  return any_of(conditions, [&](const Condition& each) {
    return each.operand.field == Field::conntrack && each.operand.mask == invalid && each.inverted &&
           each.ranges == std::vector{std::pair(none, none)};
  });
}

Rule ParsedRule::in_chain(const std::string& chain) const {
  return {.chain = chain,
          .number = number,
          .comment = comment,
          .changes_source = verdict.kind == Verdict::Kind::snat,
          .checks_reverse_path = checks_reverse_path,
          .jumps_to = verdict.chain,
          .matches_invalid = matches_invalid(),
          .local_port = local_port,
          .is_tproxy = is_tproxy,
          .queues = queues};
}

}  // namespace dnstrace
