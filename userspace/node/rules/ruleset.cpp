#include "node/rules/ruleset.h"

#include <cerrno>
#include <iterator>

#include "base/lists.h"
#include "base/log.h"
#include "model/names.h"
#include "node/rules/walk.h"

namespace dnstrace {
namespace {

// Reading a large list takes at most this share of the time.
constexpr int kRestPerRead = 10;
constexpr size_t kLargeList = 1000;
constexpr Duration kSlowRead = 50ms;
constexpr size_t kMostLists = 4096;

size_t size_of(const LegacyChains& chains) {
  size_t rules = 0;
  for (const auto& [name, chain] : chains) rules += chain.size();
  return rules;
}

// Rules have no identity in legacy tables, so only a chain that kept its length is compared.
void recall_counters(LegacyChains& chains, const LegacyChains& before) {
  for (auto& [name, rules] : chains) {
    const auto old = before.find(name);
    if (old == before.end() || old->second.size() != rules.size()) continue;
    for (size_t i = 0; i < rules.size(); i++) rules[i].packets_before = old->second[i].packets;
  }
}

}  // namespace

// The reads for one question.
class Ruleset::Reading final : public RuleSource {
 public:
  Reading(Ruleset& ruleset, const Netns& netns, Time since)
      : ruleset_(ruleset), netns_(netns), since_(since), nftables_(Nftables::open(netns)) {
    if (ruleset.chains_.size() > kMostLists) ruleset.chains_.clear();
    if (ruleset.sets_.size() > kMostLists) ruleset.sets_.clear();
    if (nftables_) generation_ = nftables_->generation();
    whole = nftables_ ? static_cast<bool>(generation_) : nftables_.error().code == ENOENT;
  }

  List<ParsedRule> chain(const Table& table, const std::string& name) override {
    if (table.engine == Engine::nft)
      return refresh(ruleset_.chains_[{table, name}], [&] { return nftables_->chain(table, name); });
    const auto chains = legacy(table);
    if (!chains) return nullptr;
    const auto found = chains->find(name);
    if (found == chains->end()) return std::make_shared<std::vector<ParsedRule>>();
    return {chains, &found->second};
  }

  List<SetElement> set(const Table& table, const std::string& name) override {
    return refresh(ruleset_.sets_[{table, name}], [&] { return nftables_->set(table, name); });
  }

  std::vector<BaseChain> entry_points(const RuleQuery& query) {
    const std::string built_in(name_of(query.hook));
    if (query.table) return {{*query.table, query.chain.empty() ? built_in : query.chain}};
    const uint8_t family = query.arp_operation != 0 ? kFamilyArp : query.ipv6 ? kFamilyIpv6 : kFamilyIpv4;
    std::vector<BaseChain> chains;
    if (const auto all = refresh(ruleset_.base_chains_, [&] { return nftables_->base_chains(); })) {
      std::copy_if(all->begin(), all->end(), std::back_inserter(chains), [&](const BaseChain& each) {
        return each.hook == query.hook && each.nat == query.nat &&
               (each.table.family == family || (each.table.family == kFamilyInet && family != kFamilyArp));
      });
    }
    for (const Table& table : legacy_tables(netns_)) {
      if (table.family == family && (table.name == "nat") == query.nat) chains.push_back({table, built_in});
    }
    return chains;
  }

  // Whether a rise in the table's counters can be put down to the time asked about.
  bool brackets_the_event(const Table& table) { return ruleset_.legacy_[table].read_before < since_; }

  bool whole = true;
  bool current = true;
  Time oldest_copy = Time::max();

 private:
  template <typename T, typename Read>
  List<T> refresh(Copy<std::vector<T>>& copy, Read read) {
    if (!nftables_ || !generation_) return nullptr;
    if (copy.value && copy.generation == *generation_) return copy.value;
    const Time started = monotonic_now();
    if (started < copy.rests_until) {
      current &= copy.read_at >= since_;
      oldest_copy = std::min(oldest_copy, copy.read_at);
      return copy.value;
    }
    auto items = read();
    if (!items) {
      whole = false;
      return nullptr;
    }
    const Duration took = monotonic_now() - started;
    // The list of base chains is short, but the kernel sends every chain to give it.
    const bool large = std::is_same_v<T, BaseChain> ? took > kSlowRead : items->size() > kLargeList;
    // A commit meanwhile may have hidden items. Later reads are compared with the new generation.
    const uint32_t began_with = *generation_;
    generation_ = nftables_->generation();
    const bool undisturbed = generation_ && *generation_ == began_with;
    (large ? current : whole) &= undisturbed;
    copy = {std::make_shared<std::vector<T>>(std::move(*items)), began_with,
            undisturbed ? started : Time::min(), copy.read_at,
            large ? started + took * kRestPerRead : Time::min()};
    return copy.value;
  }

  std::shared_ptr<const LegacyChains> legacy(const Table& table) {
    Copy<LegacyChains>& copy = ruleset_.legacy_[table];
    if (copy.read_at >= since_) {
      oldest_copy = std::min(oldest_copy, copy.read_at);
      return copy.value;
    }
    const Time started = monotonic_now();
    if (started < copy.rests_until) {
      whole = false;  // the copy holds every chain
      return copy.value;
    }
    auto chains = read_legacy_table(netns_, table);
    if (!chains) {
      log::debug(chains.error().message);
      return nullptr;
    }
    if (copy.value) recall_counters(*chains, *copy.value);
    const Time rest =
        size_of(*chains) > kLargeList ? started + (monotonic_now() - started) * kRestPerRead : Time::min();
    copy = {std::make_shared<LegacyChains>(std::move(*chains)), 0, started, copy.read_at, rest};
    return copy.value;
  }

  Ruleset& ruleset_;
  const Netns& netns_;
  Time since_;
  Result<Nftables> nftables_;
  Result<uint32_t> generation_;
};

std::optional<Rule> Ruleset::find_rule(const Netns& netns, const RulePath& path) {
  auto nftables = Nftables::open(netns);
  if (!nftables || path.rule_handle == 0) return std::nullopt;
  // Returns are not seen, so it may be in any chain that was entered. Handles are unique in a table.
  for (auto chain = path.chains.rbegin(); chain != path.chains.rend(); ++chain) {
    if (const auto rule = nftables->rule(path.table, *chain, path.rule_handle)) return rule->in_chain(*chain);
  }
  return std::nullopt;
}

std::vector<Rule> Ruleset::rules_of(const Netns& netns, const Table& table, const std::string& chain,
                                    Time since) {
  std::vector<Rule> rules;
  if (const auto parsed = Reading(*this, netns, since).chain(table, chain)) {
    for (const ParsedRule& rule : *parsed) rules.push_back(rule.in_chain(chain));
  }
  return rules;
}

void Ruleset::forget_before(Time time) {
  const auto is_old = [time](const auto& entry) {
    return std::max(entry.second.read_at, entry.second.rests_until) < time;
  };
  std::erase_if(chains_, is_old);
  std::erase_if(sets_, is_old);
}

RuleWalk Ruleset::walk(const Netns& netns, const RuleQuery& query, Time since) {
  Reading reading(*this, netns, since);
  RuleWalk walk;
  for (const BaseChain& chain : reading.entry_points(query)) {
    walk_chain(reading, chain.table, chain.name, query, walk, chain.policy_drops);
  }
  walk.whole &= reading.whole;
  walk.oldest_copy = reading.oldest_copy;
  walk.current = walk.whole && reading.current;
  for (RuleMatch& match : walk.matches) {
    if (!walk.current) match.has_counted.reset();
    if (match.counted_lately && !(walk.current && reading.brackets_the_event(match.table)))
      match.counted_lately.reset();
  }
  return walk;
}

}  // namespace dnstrace
