// Remembers who failed to get what, so that an answer can show that an incident is over.
#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "model/exchange.h"

namespace dnstrace {

// What matters here of an exchange. All but the last two are hashes.
struct Request {
  uint64_t flow = 0;  // the client, the transport, and the address that it asked
  uint64_t backend = 0;
  uint64_t question = 0;
  uint16_t port = 0;
  Time time{};

  static Request of(const Exchange& exchange);
  // Without the backend or the question, where any will do.
  static Request wanted_by(const Exchange& failure);
  // Whether this one, which was answered, got what the other had failed to get.
  bool mends(const Request& wanted) const;
};

// Whether the request is known to have come as far as its server's namespace.
inline bool reached_server(const Exchange& exchange) {
  return exchange.backend.netns != 0 || exchange.outcome == Outcome::answered ||
         exchange.where.leg == Leg::reply;
}

// The latest answers on each flow. A retry is often answered before the first try's timeout is over.
class RecentAnswers {
 public:
  void add(const Request& answered) {
    Slot& slot = slots_[answered.flow % slots_.size()];
    slot.answers.at(slot.added++ % slot.answers.size()) = answered;
  }
  // When the client got what it failed to get, in those that came after the failure.
  std::vector<Time> mending(const Exchange& failure) const;

 private:
  struct Slot {
    std::array<Request, 8> answers{};
    size_t added = 0;
  };

  std::vector<Slot> slots_{509};
};

class Victims {
 public:
  using Owner = uint64_t;

  // Each owner keeps its latest few.
  void add(Owner owner, const Exchange& failure);
  void forget(Owner owner);
  void move(Owner from, Owner to);
  // The owners of the victims that have now got what they failed to get.
  std::vector<Owner> mended_by(const Request& answered);
  // The same for a request that reached its server and failed later on, which clears only the way there.
  std::vector<Owner> passed_by(const Request& delivered) const;
  // Those with a victim on that flow, whatever its backend and question.
  std::vector<Owner> on_flow(uint64_t flow) const;

 private:
  struct Victim {
    Owner owner = 0;
    Request request;  // without the backend or the question, where any will do
    bool was_delivered = false;
    uint32_t other_answers = 0;  // by other backends, since it failed
  };
  using Table = std::unordered_multimap<uint64_t, Victim>;

  void add(const Victim& victim);
  void erase_one(Owner owner, uint64_t flow);

  Table by_flow_;
  std::unordered_map<Owner, std::deque<uint64_t>> flows_;  // the oldest first
};

}  // namespace dnstrace
