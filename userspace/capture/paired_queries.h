// Reads the tables in which the kernel pairs and counts queries on standby.
#pragma once

#include "capture/bpf_object.h"
#include "capture/mapped_table.h"
#include "dnstrace/standby.h"
#include "model/settings.h"

namespace dnstrace {

// It refers to `query`'s bytes.
PairedQuery decode_paired_query(const dt_query& query);

class PairedQueries {
 public:
  static Result<PairedQueries> map(const BpfObject& object, const CaptureSettings& settings);

  // Passes on the queries that have become overdue, and forgets those that have timed out. Returns whether it
  // passed any on.
  bool pass_on_overdue(Time now, EventSink& sink) {
    return pass_on_older(now - overdue_ - kMargin, now, sink);
  }
  // For when the hooks have stopped.
  bool pass_on_all(Time now, EventSink& sink) { return pass_on_older(now, now, sink); }
  void pass_on_tallies(Time since, Time now, EventSink& sink);
  void want_samples(bool wanted) { wants_samples_ = wanted; }
  bool has_any_before(Time time) const;

 private:
  // For the two sides' readings of the clock.
  static constexpr Duration kMargin = 10ms;

  PairedQueries(MappedTable<dt_query_set> sets, MappedTable<dt_tally> tallies,
                const CaptureSettings& settings)
      : sets_(std::move(sets)),
        tallies_(std::move(tallies)),
        overdue_(settings.overdue),
        timeout_(settings.timeout) {}

  bool pass_on_older(Time than, Time now, EventSink& sink);
  void retire_tallies(Time now);

  MappedTable<dt_query_set> sets_;
  MappedTable<dt_tally> tallies_;
  Duration overdue_;
  Duration timeout_;
  Time passed_until_{};
  Time retired_at_{};
  size_t next_to_retire_ = 0;
  bool wants_samples_ = false;
};

}  // namespace dnstrace
