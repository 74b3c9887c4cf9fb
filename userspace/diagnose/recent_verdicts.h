// In an outage, a rule drops thousands of queries a second that differ only in their ports and names. Those
// of one moment get one verdict, which is worked out once.
#pragma once

#include <array>

#include "correlate/visibility.h"

namespace dnstrace {

class RecentVerdicts {
 public:
  // Nothing if none fits.
  std::optional<Finding> find(const Journey& journey, const Visibility& visibility) const;
  void add(const Journey& journey, const Visibility& visibility, const Finding& finding);

 private:
  struct Entry {
    Time start{};
    NetnsId client_netns = 0;
    uint32_t pid = 0;
    Visibility visibility;
    SharedRulePath nat;
    Fate request;
    Finding finding;

    bool fits(const Journey& journey, const Visibility& other) const;
  };

  static size_t place_of(const Journey& journey);

  std::array<Entry, 16> entries_;
};

}  // namespace dnstrace
