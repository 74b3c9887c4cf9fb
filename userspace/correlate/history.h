// What earlier exchanges showed to work.
#pragma once

#include <deque>
#include <unordered_map>

#include "correlate/journey.h"
#include "correlate/passage.h"

namespace dnstrace {

class History {
 public:
  void add(const Journey& journey, const Address& next_hop);
  void add(const NodeChange& change);
  // Standby does not see the way, nor whether NAT gave the query to another address.
  void add_from_standby(const Journey& journey);
  void note_standby_answer(const Address& server, Time time) {
    note(Fact::standby_answer, server.hash(), time);
  }
  void forget_old(Time now);

  // When an answer last came from there, or from behind there.
  std::optional<Time> backend_answered(const Address& backend) const {
    return find(Fact::backend_answered, backend.hash());
  }
  std::optional<Time> answered_on_standby(const Address& server) const {
    return find(Fact::standby_answer, server.hash());
  }
  std::optional<Time> next_hop_answered(const Address& next_hop) const {
    return find(Fact::next_hop_answered, next_hop.hash());
  }
  // Whether a request that left the same way was answered shortly before or since, with no change of routing
  // between.
  bool same_way_answered(const Passage& passage, bool same_source) const;
  bool rules_changed_since(Time time) const { return rules_changed_at_ >= time; }
  bool was_asked(const Address& server) const { return find(Fact::asked, server.hash()).has_value(); }
  bool was_translated(const Address& target) const {
    return find(Fact::translated, target.hash()).has_value();
  }
  // Whether a query to it was answered after its source had been changed.
  bool was_masqueraded(const Address& server) const {
    return find(Fact::masqueraded, server.hash()).has_value();
  }
  // Whether a request that NAT sent from that target to that backend has been answered, and with no error.
  bool was_served(const Address& target, const Address& backend) const {
    return find(Fact::served, target.hash() * 31 + backend.hash()).has_value();
  }
  bool was_backend(const Address& backend) const { return find(Fact::backend, backend.hash()).has_value(); }

 private:
  enum class Fact : uint8_t {
    backend_answered,
    next_hop_answered,
    way_answered,
    source_answered,
    asked,
    translated,
    backend,
    masqueraded,
    served,
    standby_answer
  };

  struct RoutingChange {
    NetnsId netns = 0;
    Time earliest{};
    std::optional<Prefix> prefix;
  };

  void note(Fact fact, uint64_t hash, Time time);
  void note_query(const Address& target, const Address& backend, Time time);
  std::optional<Time> find(Fact fact, uint64_t hash) const;

  std::unordered_map<uint64_t, Time> times_;
  std::pair<uint64_t, Time> last_noted_{};
  std::deque<RoutingChange> routing_changes_;
  Time rules_changed_at_ = Time::min();
  Time swept_at_{};
};

}  // namespace dnstrace
