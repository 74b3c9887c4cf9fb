// The node's state along a failure's path, for a recording to keep.
#pragma once

#include <map>

#include "model/exchange.h"
#include "model/node_state.h"

namespace dnstrace {

class StateListings {
 public:
  // Each namespace is looked at every few seconds at most, and what has not changed is seldom listed again.
  std::vector<StateListing> news_for(const Exchange& failure, NodeState& node, Time now);

 private:
  struct Looked {
    Time first{};
    Time last{};
    std::map<std::string_view, size_t> hashes;
  };

  std::map<NetnsId, Looked> looked_;
};

}  // namespace dnstrace
