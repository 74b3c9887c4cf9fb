// Holds the exchanges that cross between nodes until each has met its other side, or cannot.
#pragma once

#include <functional>
#include <memory>

#include "replay/crossing.h"
#include "replay/survey.h"

namespace dnstrace {

class Joiner {
 public:
  using Output = std::function<void(size_t run, Exchange&&)>;

  // It reads each run once through. `runs` must outlive it.
  Joiner(const std::vector<Run>& runs, Duration most_skew, Output output);

  // Whether a healthy one may be the other side of a failure. If not, it is joined only so as to be counted
  // once, and can do without its path.
  bool may_bear_on_failure(const Exchange& healthy) const {
    return healthy.protocol != Protocol::udp || troubled_.may_hold(Crossing::bucket_of_udp(healthy));
  }
  bool may_have_failed(uint64_t flow) const { return troubled_.may_hold(flow); }
  // `counts` is false for one that is there only to be joined.
  void add(size_t run, Exchange&& exchange, bool counts);
  // A run's time on the first run's clock.
  Duration common_offset(size_t run) const { return clocks_[run][0].offset; }
  Time common_time(size_t run, Time time) const { return time + common_offset(run); }
  // Every run has been read up to this common time.
  void advance(Time now);
  // How long before the time of advance() an exchange may have begun, and still be held.
  Duration longest_hold() const { return wait_ * 2 + 1s; }
  // Of the first run's wall clock against each other's, and what could not be joined.
  std::vector<std::string> remarks() const;

 private:
  struct Held;
  using Queue = std::multimap<Time, Held>;
  using Bucket = std::tuple<uint64_t, size_t, bool>;  // with the run, and whether it arrives
  using Buckets = std::multimap<Bucket, Held*>;
  struct Held {
    size_t run = 0;
    std::unique_ptr<Exchange> exchange;  // null once it is done
    Crossing crossing;
    bool arrives = false;
    bool counts = true;
    bool done = false;                // joined or passed on, and kept only to be told from its retries
    bool uncertain = false;           // it could be any of several tries
    std::optional<size_t> served_by;  // the run, for a rough one that was settled early
    Queue::iterator in_queue;
    Buckets::iterator in_bucket;
    size_t size = 0;
  };

  Buckets& tree_of(const Crossing& crossing) {
    return by_bucket_[(crossing.bucket ^ crossing.bucket >> 16) % by_bucket_.size()];
  }
  std::vector<Held*> near(size_t run, bool arrives, const Crossing& crossing);
  Duration gap(const Held& own, const Held& other) const;
  Held* other_side(const Held& own, size_t run);
  bool is_counted_by_sender(const Held& arrival) const;
  bool is_known(const Address& address, size_t run, Time time) const;
  bool may_have_come(const Held& own, const Crossing& last, size_t run);
  void release(Held& held);
  bool is_roughly_same(const Held& sent, const Held& arrived) const;
  void prefetch_after(const Held& held);
  void settle_early(Held& rough);
  void resolve(Held& own);
  void judge_absence(Held& own, size_t last_run, const Crossing& last, Address next_hop);
  void remove(Queue& queue, Held& held);
  void remove_first(Queue& queue) { remove(queue, queue.begin()->second); }

  const std::vector<Run>& runs_;
  std::vector<Survey> surveys_;
  std::vector<std::vector<ClockOffset>> clocks_;
  Troubled troubled_;
  bool has_relay_ = false;  // a node that passes queries on
  Output output_;
  Duration wait_{};
  Queue departures_;
  Queue resolved_;
  Queue arrivals_;
  // Many small trees are quicker than one, and unlike a hash chain none is slowed by a flood of one query.
  std::vector<Buckets> by_bucket_{1 << 14};
  size_t held_bytes_ = 0;
  // To which run, from an address that no recording has. NAT on the way leaves a SYN nothing to be known by.
  std::multimap<Time, size_t> unmatched_connections_;
  Time overflow_until_ = Time::min();  // the latest that had to be let go early
};

}  // namespace dnstrace
