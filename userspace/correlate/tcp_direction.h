// One direction of a TCP connection: which of its bytes have arrived, and what became of the others.
#pragma once

#include <deque>

#include "correlate/flight.h"

namespace dnstrace {

// Offsets count payload bytes from zero. The SYN is the byte at -1.
class TcpDirection {
 public:
  struct Segment {
    int64_t begin = 0;
    int64_t end = 0;
    Flight flight;
    std::vector<PacketId> packets;
  };

  // Records a sighting of a segment that holds a SYN or payload. `leaving_is_arrival` is for a receiver
  // on another node. Returns null for a packet whose start was not seen.
  const Segment* add(const PacketEvent& event, bool leaving_is_arrival, const LeadsOutside& leads_outside);
  void note_filter(PacketId packet, const SharedRulePath& path);
  void acknowledge(uint32_t ack, Time time);
  // Drops the segments that end by `offset`, and appends their packets to `released`.
  void forget_until(int64_t offset, std::vector<PacketId>& released);

  bool started() const { return started_; }
  bool has_syn(uint32_t seq) const { return saw_syn_ && seq == syn_seq_; }
  bool saw_syn() const { return saw_syn_; }
  bool overflowed() const { return overflowed_; }
  size_t segment_count() const { return segments_.size(); }
  int64_t sent_until() const { return sent_until_; }
  int64_t arrived_until() const { return arrived_until_; }
  int64_t acknowledged_until() const { return acknowledged_until_; }
  Time last_arrival() const { return last_arrival_; }
  // The transmission of this byte that tells the most: one that arrived, else the latest one that has
  // had time to meet its end. Null if none was seen before `until`.
  const Segment* segment_with(int64_t offset, Time until) const;

 private:
  int64_t offset_of(uint32_t seq) const;
  Segment* find_or_start(const PacketEvent& event);
  void advance(int64_t until, Time time);

  std::deque<Segment> segments_;
  std::vector<std::pair<int64_t, int64_t>> arrived_early_;
  bool started_ = false;
  bool saw_syn_ = false;
  bool overflowed_ = false;
  uint32_t syn_seq_ = 0;
  int64_t sent_until_ = -1;
  int64_t arrived_until_ = -1;
  int64_t acknowledged_until_ = -1;
  Time last_arrival_{};
};

}  // namespace dnstrace
