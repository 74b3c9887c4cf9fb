// Reads the hops that the kernel writes to shared memory in place of the ring. See bpf/lib/hop_table.h.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "capture/decoder.h"
#include "dnstrace/config.h"

namespace dnstrace {

class HopTable {
 public:
  // A hook is done with its hop within a microsecond, unless its CPU is taken away.
  static constexpr Duration kLongestWait = 1s;

  // The number of `places` is a power of two.
  HopTable(std::span<dt_table_hop> places, dt_hop_counts& counts) : places_(places), counts_(counts) {
    make_room();
  }

  uint64_t written() const { return std::atomic_ref(counts_.written).load(); }
  bool has_unread(uint64_t count) const { return read_ < count; }
  // Passes on those of the first `count` hops that it has not passed on yet.
  void pass_on(uint64_t count, Decoder& decoder, EventSink& sink);
  // Passes on a record of the ring, after the hops that came before it.
  void pass_on(Bytes record, Decoder& decoder, EventSink& sink);

 private:
  void make_room();

  std::span<dt_table_hop> places_;
  dt_hop_counts& counts_;
  uint64_t read_ = 0;
  std::vector<uint64_t> given_up_;  // the numbers of hops that are still unfinished
};

}  // namespace dnstrace
