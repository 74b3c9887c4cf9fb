// Feeds a recorder from a running trace.
#pragma once

#include "recording/recorder.h"
#include "session/attached_node.h"
#include "session/state_listings.h"

namespace dnstrace {

class LiveRecording {
 public:
  // All three must outlive it. Make it as the hooks go live.
  static Result<std::unique_ptr<LiveRecording>> start(const Settings& settings, AttachedNode& attached,
                                                      ConsultedState& state);

  void add(const Exchange& exchange, bool ends_incident);
  // It stands until the same exchange is added again.
  void add_provisional(const Exchange& exchange) { recorder_.add(exchange, recording::Purpose::open); }
  void add(const HealthyTotals& totals) { recorder_.add(totals); }
  void add(const NodeChange& change) { recorder_.add_other(change); }
  void add(const Recovery& recovery) { recorder_.add_other(recovery); }
  void add(const EncryptedDrops& drops) { recorder_.add_other(drops); }
  // Every event up to `seen` has been passed on.
  void tick(Time seen);
  // Writes the open exchanges that began by then.
  void add_open(Time until);
  Status finish(const Summary& summary, Time now);
  uint64_t unrecorded() const { return recorder_.unrecorded(); }

 private:
  LiveRecording(const Settings& settings, AttachedNode& attached, ConsultedState& state,
                recording::PartWriter writer, Time now);

  recording::Progress progress(Time now) const;
  void take_inventory(Time now);

  const Settings& settings_;
  AttachedNode& attached_;
  ConsultedState& state_;
  recording::Recorder recorder_;
  StateListings listings_;
  Time flushed_at_;
  Time open_until_{};
  Time inventory_at_{};
  Time topology_at_{};
};

}  // namespace dnstrace
