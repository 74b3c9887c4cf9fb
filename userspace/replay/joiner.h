// Holds the exchanges that cross between nodes until each has met its other side, or cannot.
#pragma once

#include <functional>

#include "replay/crossing.h"
#include "replay/survey.h"

namespace dnstrace {

class Joiner {
 public:
  using Output = std::function<void(size_t run, Exchange&&)>;

  // It reads each run once through. `runs` must outlive it.
  Joiner(const std::vector<Run>& runs, Duration most_skew, Output output);

  // `counts` is false for one that is there only to be joined.
  void add(size_t run, Exchange&& exchange, bool counts);
  // A run's time on the first run's clock.
  Duration common_offset(size_t run) const { return clocks_[run][0].offset; }
  Time common_time(size_t run, Time time) const { return time + common_offset(run); }
  // Every run has been read up to this common time.
  void advance(Time now);
  void finish() { advance(Time::max()); }
  // Of the first run's wall clock against each other's, and what could not be joined.
  std::vector<std::string> remarks() const;

 private:
  struct Held;
  using Bucket = std::tuple<uint64_t, size_t, bool>;  // with the run, and whether it arrives
  using Buckets = std::multimap<Bucket, Held*>;
  struct Held {
    size_t run = 0;
    Exchange exchange;
    Crossing crossing;
    bool arrives = false;
    bool counts = true;
    bool done = false;       // joined or passed on, and kept only to be told from its retries
    bool uncertain = false;  // it could be any of several tries
    Buckets::iterator in_bucket;
    size_t size = 0;
  };
  using Queue = std::multimap<Time, Held>;

  std::vector<Held*> near(size_t run, bool arrives, const Crossing& crossing);
  Duration gap(const Held& own, const Held& other) const;
  Held* other_side(const Held& own, size_t run);
  bool is_counted_by_sender(const Held& arrival) const;
  bool is_known(const Address& address, size_t run, Time time) const;
  bool may_have_come(const Held& own, const Crossing& last, size_t run);
  void resolve(Held& own);
  void judge_absence(Held& own, size_t last_run, const Crossing& last, Address next_hop);
  void remove_first(Queue& queue);

  const std::vector<Run>& runs_;
  std::vector<Survey> surveys_;
  std::vector<std::vector<ClockOffset>> clocks_;
  Output output_;
  Duration wait_{};
  Queue departures_;
  Queue resolved_;
  Queue arrivals_;
  Buckets by_bucket_;
  size_t held_bytes_ = 0;
  // To which run, from an address that no recording has. NAT on the way leaves a SYN nothing to be known by.
  std::multimap<Time, size_t> unmatched_connections_;
  Time overflow_until_ = Time::min();  // the latest that had to be let go early
};

}  // namespace dnstrace
