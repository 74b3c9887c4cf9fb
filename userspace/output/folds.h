// Counts the repeats of each kind of failure, so that an outage is printed once and then as a number.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/failure_key.h"
#include "model/incident.h"

namespace dnstrace {

class Folds {
 public:
  static constexpr size_t kMostKinds = 4096;

  struct Repeats {
    Exchange of;  // the one that was printed, without its path and its words
    uint64_t count = 0;
    Time first{};
    Time last{};
  };

  // Whether it repeats a failure that was printed. If not, the caller prints it and calls begin().
  bool absorb(const Exchange& failure);
  // Returns the counts to print ahead of it.
  std::vector<Repeats> begin(const Exchange& failure);
  // The counts that have waited long enough.
  std::vector<Repeats> take_due(Time now);
  std::vector<Repeats> take_all();
  // Returns all counts. If that client fails so again, it is news.
  std::vector<Repeats> end(const Recovery& recovery);
  // The same for its own failures alone.
  std::vector<Repeats> end(const Incident& incident);

 private:
  struct Fold {
    Repeats repeats;
    Time printed_at{};
  };

  static void take(Fold& fold, Time now, std::vector<Repeats>& taken);

  std::map<std::pair<FailureKey, std::string>, Fold> folds_;
  Time searched_at_{};
};

}  // namespace dnstrace
