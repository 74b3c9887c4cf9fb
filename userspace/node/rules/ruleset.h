// One namespace's rules in both engines. Only the chains that a question leads through are read.
#pragma once

#include <map>

#include "node/rules/legacy_tables.h"
#include "node/rules/nftables.h"

namespace dnstrace {

class Ruleset {
 public:
  static std::optional<Rule> find_rule(const Netns& netns, const RulePath& path);
  std::vector<Rule> rules_of(const Netns& netns, const Table& table, const std::string& chain, Time since);
  RuleWalk walk(const Netns& netns, const RuleQuery& query, Time since);
  // Drops the copies of nftables' chains and sets that were read before then.
  void forget_before(Time time);

 private:
  class Reading;

  template <typename T>
  struct Copy {
    std::shared_ptr<const T> value;
    uint32_t generation = 0;  // nft only
    Time read_at = Time::min();
    Time read_before = Time::min();
    Time rests_until = Time::min();  // a large one is not read again sooner, however often it changes
  };
  using Key = std::pair<Table, std::string>;

  Copy<std::vector<BaseChain>> base_chains_;
  std::map<Key, Copy<std::vector<ParsedRule>>> chains_;
  std::map<Key, Copy<std::vector<SetElement>>> sets_;
  std::map<Table, Copy<LegacyChains>> legacy_;
};

}  // namespace dnstrace
