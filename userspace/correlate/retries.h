// Recognises a query that repeats an earlier one which got no good answer.
#pragma once

#include <unordered_map>

#include "base/node_pool.h"
#include "correlate/journey.h"

namespace dnstrace {

class RetryLinker {
 public:
  // Notes a new query, and returns the earlier try if it is a retry.
  std::optional<RecordId> begin(const Journey& query);
  // It needs no retry.
  void succeeded(const Journey& query);
  // Its client has been told of the failure, and may try again at once.
  void refused(const Journey& query);
  void forget_old(Time now);

 private:
  struct Try {
    RecordId id = 0;
    Time start{};
    bool refused = false;
  };

  NodePool pool_;
  // By a hash of who asks what.
  std::pmr::unordered_map<uint64_t, Try> open_{&pool_};
  Time last_sweep_{};
};

}  // namespace dnstrace
