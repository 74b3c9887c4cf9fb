// Notices a DNS server pass on a question that it was just asked, over UDP or TCP.
#pragma once

#include <vector>

#include "correlate/journey.h"

namespace dnstrace {

// Directly indexed, since every query pays for it. A collision only loses a link.
class Forwarding {
 public:
  void on_sent(const Journey& query) {
    const uint64_t key = key_of(query, query.client_netns);
    Asking& asking = slot(key).asking;
    asking = {key, asking.key == key ? asking.open + 1 : 1};
  }
  void on_settled(const Journey& query);
  // Sets the query's `self_query`.
  void on_delivered(Journey& query, const Hop& arrival);
  void on_reply(const Journey& query, NetnsId server);
  // Whether the namespace has an open query with this question.
  bool is_asking(uint64_t question_hash, NetnsId netns) const;

 private:
  struct Asking {
    uint64_t key = 0;
    uint32_t open = 0;
  };
  struct Arrival {
    uint64_t key = 0;
    RecordId query = 0;
    Time time{};
    uint32_t sender = 0;
    uint16_t port = 0;
    SelfQuery chain;
    bool is_answered = false;
  };
  // Recent queries from elsewhere that none from the server itself has followed. They are counted in two
  // spans of time, so that a busy name does not pile them up.
  class Unrelayed {
   public:
    void add(Time now);
    bool take_one(Time now);

   private:
    void forget_old(Time now);

    Time span_start_{};
    uint32_t in_this_span_ = 0;
    uint32_t in_last_span_ = 0;
  };
  struct Slot {
    Asking asking;
    // Kept apart, so that other clients' queries and answers do not break a chain.
    Arrival from_elsewhere;
    Arrival from_itself;
    Unrelayed unrelayed;  // with the key of `from_elsewhere`
  };
  static constexpr size_t kSlots = 4096;

  static uint64_t key_of(uint64_t question_hash, NetnsId netns) { return question_hash + netns; }
  static uint64_t key_of(const Journey& query, NetnsId netns) { return key_of(query.question_hash, netns); }
  Slot& slot(uint64_t key) { return slots_[key % kSlots]; }

  std::vector<Slot> slots_{kSlots};
};

}  // namespace dnstrace
