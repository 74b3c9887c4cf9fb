// The node's state along a failure's path, for a recording to keep.
#pragma once

#include <map>

#include "model/exchange.h"
#include "session/consulted_state.h"

namespace dnstrace {

// Describes each item, up to a limit that keeps a listing within a recording's.
template <typename Item, typename Describe>
void add_lines(std::vector<std::string>& lines, const Snapshot<Item>& snapshot, Describe describe) {
  constexpr size_t kMostLines = 1500;
  const std::vector<Item>& list = items(snapshot);
  auto item = list.begin();
  for (; item != list.end() && lines.size() < kMostLines; ++item) {
    if (std::string line = describe(*item); !line.empty()) lines.push_back(std::move(line));
  }
  if (item != list.end()) lines.push_back("and up to " + with_commas(list.end() - item) + " more");
  if (!snapshot) lines.emplace_back("could not be read");
}

class StateListings {
 public:
  static constexpr Duration kBetweenLooks = 5s;

  // Each namespace is looked at every few seconds at most, and what has not changed is seldom listed again.
  std::vector<StateListing> news_for(const Exchange& failure, ConsultedState& node, Time now);

 private:
  struct Looked {
    Time first{};
    Time last{};
    std::map<std::string_view, size_t> hashes;
  };

  std::map<NetnsId, Looked> looked_;
};

}  // namespace dnstrace
