// Notices a DNS server pass on a question that it was just asked.
#pragma once

#include <vector>

#include "correlate/journey.h"

namespace dnstrace {

// Directly indexed, since every query pays for it. A collision only loses a link.
class Forwarding {
 public:
  void on_sent(const Journey& query) {
    slot(query, query.client_netns).asking = {key_of(query, query.client_netns), query.id};
  }
  void on_settled(const Journey& query);
  // Sets the query's `self_query`.
  void on_delivered(Journey& query, const Hop& arrival);
  void on_reply(const Journey& query, NetnsId server);
  // The query with this question that the namespace sent last, if it is still open.
  std::optional<RecordId> open_query(uint64_t question_hash, NetnsId netns) const;

 private:
  struct Slot {
    std::pair<uint64_t, RecordId> asking;
    struct {
      uint64_t key = 0;
      Time time{};
      uint16_t port = 0;
      uint32_t sender = 0;
      SelfQuery chain;
    } unanswered;
  };
  static constexpr size_t kSlots = 4096;

  static uint64_t key_of(uint64_t question_hash, NetnsId netns) { return question_hash + netns; }
  static uint64_t key_of(const Journey& query, NetnsId netns) { return key_of(query.question_hash, netns); }
  Slot& slot(const Journey& query, NetnsId netns) { return slots_[key_of(query, netns) % kSlots]; }

  std::vector<Slot> slots_{kSlots};
};

}  // namespace dnstrace
