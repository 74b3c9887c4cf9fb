// Recognises a query that repeats an earlier one which got no good answer.
#pragma once

#include "correlate/id_map.h"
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

  // By a hash of who asks what.
  IdMap<Try> open_;
  Time last_sweep_{};
};

}  // namespace dnstrace
