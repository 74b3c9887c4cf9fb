#include "capture/hop_table.h"

#include <algorithm>
#include <cstddef>
#include <thread>

#include "dnstrace/standby.h"

namespace dnstrace {
namespace {

bool is_finished(dt_table_hop& hop, uint64_t number) {
  return std::atomic_ref(hop.words[offsetof(dt_packet_record, table_hops) / sizeof(uint64_t)])
             .load(std::memory_order_acquire) == number;
}

size_t count_finished(std::span<dt_table_hop> hops, uint64_t number_before) {
  uint64_t number = number_before;
#pragma GCC unroll 4
  for (dt_table_hop& hop : hops) {
    if (!is_finished(hop, ++number)) return number - number_before - 1;
  }
  return hops.size();
}

bool wait_until_finished(dt_table_hop& hop, uint64_t number) {
  const Time deadline = monotonic_now() + HopTable::kLongestWait;
  while (!is_finished(hop, number) && monotonic_now() < deadline) std::this_thread::sleep_for(100us);
  return is_finished(hop, number);
}

// Zero for a record that means the same on either side of a hop.
uint64_t table_hops_before(Bytes record) {
  switch (record[0]) {
    case DT_RECORD_PACKET:
    case DT_RECORD_DATAGRAM:
      return reinterpret_cast<const dt_packet_record*>(record.data())->table_hops;
    case DT_RECORD_SOCKET:
      return reinterpret_cast<const dt_socket_record*>(record.data())->table_hops;
    case DT_RECORD_FILTER:
      return reinterpret_cast<const dt_filter_record*>(record.data())->table_hops;
    case DT_RECORD_QUERY:
      return reinterpret_cast<const dt_query*>(record.data())->table_hops;
    default:
      return 0;
  }
}

}  // namespace

// A hook that was given up on may still write to its place, which no other must have by then.
void HopTable::make_room() {
  uint64_t free_from = read_;
  if (!given_up_.empty()) [[unlikely]] {
    std::erase_if(given_up_, [this](uint64_t number) {
      return is_finished(places_[(number - 1) & (places_.size() - 1)], number);
    });
    if (!given_up_.empty()) free_from = given_up_.front() - 1;
  }
  std::atomic_ref(counts_.limit).store(free_from + places_.size(), std::memory_order_release);
}

void HopTable::pass_on(uint64_t count, Decoder& decoder, EventSink& sink) {
  while (has_unread(count)) {
    const size_t start = read_ & (places_.size() - 1);
    const auto due = places_.subspan(start, std::min(count - read_, places_.size() - start));
    const std::span finished = due.first(count_finished(due, read_));
    decoder.decode(finished, sink);
    read_ += finished.size();
    if (finished.empty() && !wait_until_finished(due.front(), read_ + 1)) {
      sink.on_loss(monotonic_now(), 1);
      given_up_.push_back(++read_);
    }
  }
  make_room();
}

void HopTable::pass_on(Bytes record, Decoder& decoder, EventSink& sink) {
  if (const uint64_t count = table_hops_before(record); has_unread(count)) pass_on(count, decoder, sink);
  decoder.decode(record, sink);
}

}  // namespace dnstrace
