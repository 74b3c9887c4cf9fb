// Datagrams whose payload no hook has read yet, and the flows of those that none ever did.
#pragma once

#include <unordered_map>
#include <vector>

#include "correlate/journey.h"

namespace dnstrace {

class UnreadDatagrams {
 public:
  // Keeps the sighting until a later one brings the payload.
  void hold(const PacketEvent& event);
  std::vector<PacketEvent> take(PacketId packet);
  // Gives up on those that have gone no further. A flow is remembered for `memory`.
  void on_tick(Time now, Duration memory);

  // Whether one may have been the answer to a query with these keys that began then.
  bool may_hide_answer(const std::vector<FlowKey>& keys, Time start) const;
  Time latest() const { return latest_; }
  uint64_t count() const { return count_; }

 private:
  std::unordered_map<PacketId, std::vector<PacketEvent>> held_;
  // Without DNS ids. Each holds the time of its latest unread datagram.
  std::unordered_map<FlowKey, Time, FlowKey::Hash> flows_;
  Time overflowed_at_ = Time::min();
  Time swept_at_{};
  Time latest_ = Time::min();
  uint64_t count_ = 0;
};

}  // namespace dnstrace
