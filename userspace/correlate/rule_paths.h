// The paths through rulesets that the kernel has reported lately, by their ids.
#pragma once

#include <unordered_map>
#include <utility>

#include "correlate/flight.h"

namespace dnstrace {

class RulePaths {
 public:
  void add(RulePathId id, RulePath path) {
    constexpr size_t kGenerationSize = 4096;
    if (newer_.size() >= kGenerationSize) turn();
    newer_[id] = std::make_shared<RulePath>(std::move(path));
  }

  // A path gets a new id every second, unless the tracer is held up; so the last few stay however old they
  // are.
  void forget_old(Time now) {
    constexpr size_t kFew = 64;
    now_ = now;
    if (newer_.size() >= kFew && now - turned_at_ >= 30s) turn();
  }

  // Null if its description was lost.
  SharedRulePath find(RulePathId id) const {
    for (const auto* paths : {&newer_, &older_}) {
      if (const auto found = paths->find(id); found != paths->end()) return found->second;
    }
    return nullptr;
  }

  // After IPVS has changed a destination, the only rule to show for it may be one that masquerades.
  SharedRulePath find_dnat(RulePathId id) const {
    SharedRulePath path = find(id);
    if (!path) return path;
    const std::string& base = path->chains.at(0);
    const bool snat = path->rule ? path->rule->changes_source
                                 : base.ends_with("POSTROUTING") || base.ends_with("postrouting");
    return snat ? nullptr : path;
  }

 private:
  void turn() {
    turned_at_ = now_;
    older_ = std::exchange(newer_, {});
  }

  std::unordered_map<RulePathId, SharedRulePath> newer_;
  std::unordered_map<RulePathId, SharedRulePath> older_;
  Time now_{};
  Time turned_at_{};
};

}  // namespace dnstrace
