// Empties the kernel's ring buffer into a bounded backlog.
//
// The ring holds a fraction of a second of a large outage, and a verdict that reads a big ruleset takes
// longer than that. So a thread of its own, which does nothing else, steps in whenever the ring is filling
// up.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/file.h"
#include "dnstrace/config.h"
#include "model/event.h"

struct ring_buffer;

namespace dnstrace {

class RingDrain {
 public:
  static constexpr size_t kMostBytes = 32 << 20;

  struct Batch {
    // Below the size for which malloc asks the kernel each time.
    using Words = std::array<uint64_t, 8192>;
    // Each record follows a word that holds its size.
    std::unique_ptr<Words> words;
    size_t used = 0;
    // The kernel's count of lost records, and when it was read, which was after these were taken.
    uint64_t lost_records = 0;
    Time counted_at{};

    template <typename Visit>
    void for_each_record(Visit visit) const {
      for (size_t at = 0; at < used;) {
        const uint64_t size = (*words)[at];
        visit(Bytes(reinterpret_cast<const uint8_t*>(words->data() + at + 1), size));
        at += 1 + (size + 7) / 8;
      }
    }
  };

  static Result<std::unique_ptr<RingDrain>> start(int ring_fd, dt_control& control);
  ~RingDrain();

  // Moves what the ring holds to the backlog, unless that has enough to do. Returns whether it left the ring
  // empty.
  bool refill();
  // The oldest of the backlog.
  std::optional<Batch> take();
  // It is not, while a record is being written.
  bool is_ring_empty() const;
  size_t backlog_bytes() const { return bytes_; }

 private:
  RingDrain(int ring_fd, dt_control& control);
  bool consume();
  void close_batch();
  void watch();
  int keep_other(const void* data, size_t size);
  static int on_record(void* self, void* data, size_t size);

  int ring_fd_;
  dt_control& control_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
  UniqueFd wake_;
  UniqueFd stop_;
  std::mutex mutex_;
  std::deque<Batch> backlog_;
  // The free part of the latest batch, while consume() runs.
  uint64_t* next_ = nullptr;
  uint64_t* end_ = nullptr;
  std::atomic<size_t> bytes_ = 0;
  uint64_t lost_records_ = 0;
  std::thread thread_;
};

}  // namespace dnstrace
