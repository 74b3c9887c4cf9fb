// Writes a recording. A thread of its own compresses and writes, so a slow disk never holds up capture.
#pragma once

#include <thread>

#include "recording/block_encoder.h"
#include "recording/part_writer.h"

namespace dnstrace::recording {

class Recorder {
 public:
  static constexpr Duration kFlushInterval = 300ms;
  // An exchange that is still open at a flush is written as it stands, once it is this old.
  static constexpr Duration kOpenAfter = 300ms;

  // `start` is the first progress.
  Recorder(PartWriter writer, bool failures_only, const Progress& start);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // With `keep`, a healthy one is written whole in a failures-only recording too.
  void add(const Exchange& exchange, Purpose purpose = Purpose::settled, bool keep = false);
  void add(const HealthyTotals& totals);
  template <typename Record>
  void add_other(const Record& record) {
    block_.add(record);
    send_if_full();
  }
  void set_inventory(const Inventory& inventory);
  // Fills in what it knows itself. Call it every kFlushInterval.
  void flush(Progress progress);
  // Waits for the disk, but not for ever. The error is the first that writing met.
  Status finish(const Progress& progress, const Ending& ending);
  // Waits until no more than this much is unwritten, for a caller that has the time.
  bool wait_for_room(size_t bytes, Duration patience);
  uint64_t unrecorded() const { return unrecorded_; }

 private:
  struct Shared;
  struct LeftOut {
    HealthyTotals totals;
    LatencyHistogram latencies;
  };

  // Its count is zero if it is new.
  LeftOut& left_out_like(const HealthyTotals& totals);
  void add_healthy(const Exchange& exchange);
  void send_if_full();
  void send(bool at_any_cost);

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
  bool failures_only_;
  BlockEncoder block_;
  Inventory inventory_;
  Progress progress_;
  std::shared_ptr<const std::string> opening_;
  uint64_t exchanges_in_block_ = 0;
  uint64_t unrecorded_ = 0;
  bool dropped_block_ = false;
  bool ending_ = false;
  std::map<std::tuple<Kind, Outcome, Endpoint, std::optional<uint8_t>, bool>, LeftOut> left_out_;
};

}  // namespace dnstrace::recording
