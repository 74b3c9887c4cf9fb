// Holds a failure from before the waking until a retry, whose whole path is seen, can give it its verdict.
#pragma once

#include <deque>
#include <functional>
#include <list>

#include "relate/timeline.h"
#include "relate/victims.h"

namespace dnstrace {

class FirstTries {
 public:
  using Output = std::function<void(Exchange&&)>;
  using Notice = std::function<void(const Exchange&)>;

  // glibc and Go try again after five seconds.
  static constexpr Duration kRetryWithin = 6s;

  // `timeline` must outlive it.
  FirstTries(Duration timeout, const Timeline& timeline, Output output, Notice on_hold)
      : timeout_(timeout), timeline_(timeline), output_(std::move(output)), on_hold_(std::move(on_hold)) {}

  // Any exchange. Most pass straight through.
  void add(Exchange&& exchange);
  void on_tick(Time now, bool last_call);
  // When the first of those that it holds would have timed out.
  Time holds_since() const;
  bool holds_any_before(Time time) const {
    return any_of(held_, [&](const Held& held) { return held.failure.start < time; });
  }

 private:
  struct Held {
    Exchange failure;
    Request wanted;
  };

  struct Retry {
    Exchange failure;
    std::vector<NodeChange> changes_before;
  };
  void note_answer(const Request& answered);
  void add_traced_failure(Exchange&& failure);

  Duration timeout_;
  const Timeline& timeline_;
  Output output_;
  Notice on_hold_;
  std::list<Held> held_;
  // Those that may explain first tries that still have to time out.
  std::deque<Retry> retries_;
};

}  // namespace dnstrace
