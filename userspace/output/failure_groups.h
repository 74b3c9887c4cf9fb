// Counts failures by their FailureKey, for the outputs that list each once.
#pragma once

#include <map>

#include "model/failure_key.h"

namespace dnstrace {

class FailureGroups {
 public:
  struct Group {
    Exchange first;
    Finding finding;
    uint64_t count = 0;
  };

  void add(const Exchange& exchange, const Finding& finding) {
    // Past this, only a new cause makes a new group.
    constexpr size_t kMostGroups = 100;
    FailureKey key = FailureKey::of(exchange);
    if (groups_.size() >= kMostGroups && !groups_.contains(key)) key.confirm.clear();
    Group& group = groups_[key];
    if (group.count++ == 0) group = {exchange, finding, 1};
  }

  // Those that count first, and the largest of them first.
  std::vector<const Group*> in_order() const {
    std::vector<const Group*> groups;
    groups.reserve(groups_.size());
    for (const auto& [key, group] : groups_) groups.push_back(&group);
    std::stable_sort(groups.begin(), groups.end(), [](const Group* left, const Group* right) {
      return std::pair(!left->first.ignored, left->count) > std::pair(!right->first.ignored, right->count);
    });
    return groups;
  }

 private:
  std::map<FailureKey, Group> groups_;
};

}  // namespace dnstrace
