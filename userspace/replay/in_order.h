// Puts the results of several recordings back in the order of time. An exchange that crosses between nodes is
// known only well after the changes and recoveries around it.
#pragma once

#include <functional>
#include <map>

#include "base/time.h"

namespace dnstrace {

class InOrder {
 public:
  // `size` is about the memory that `action` holds.
  void add(Time due, size_t size, std::function<void()> action) {
    constexpr size_t kForEach = 128;
    constexpr size_t kMostWaitingBytes = 64 << 20;
    waiting_.emplace(due, Waiting{size + kForEach, std::move(action)});
    for (bytes_ += size + kForEach; bytes_ > kMostWaitingBytes;) run_first();
  }

  bool has_any_due(Time now) const { return !waiting_.empty() && waiting_.begin()->first <= now; }
  Time next_due() const { return waiting_.begin()->first; }

  void run_first() {
    const auto first = waiting_.extract(waiting_.begin());
    bytes_ -= first.mapped().size;
    first.mapped().action();
  }

 private:
  struct Waiting {
    size_t size = 0;
    std::function<void()> action;
  };

  std::multimap<Time, Waiting> waiting_;
  size_t bytes_ = 0;
};

}  // namespace dnstrace
