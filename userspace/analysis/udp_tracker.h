// Joins datagrams into exchanges. Each transmission of a query is one exchange.
#pragma once

#include <deque>
#include <list>
#include <unordered_map>

#include "analysis/forwarding.h"
#include "analysis/retries.h"
#include "base/node_pool.h"

namespace dnstrace {

class UdpTracker {
 public:
  static constexpr size_t kMostPending = 16384;

  explicit UdpTracker(TrackerContext& context) : context_(context) {}

  // Takes the event if it only adds a hop to the packet of the one before, as most do.
  bool extend(const PacketEvent& event) {
    return event.packet == latest_packet_ && latest_flight_ != nullptr &&
           latest_flight_->extend(event.packet, event.hop);
  }
  void on_packet(const PacketEvent& event);
  void on_icmp(const IcmpEvent& event);
  void on_filter(const FilterEvent& event);
  // Whether the failed call is explained by, or belongs to, a query that is still pending.
  bool absorb_failed_call(const SocketEvent& event);
  void on_tick(Time now);
  void finish(Time now);
  void show(const OpenJourneys& open) const;

  bool has_pending_before(Time time) const {
    return !queries_.empty() && queries_.front().journey.start < time;
  }
  // When a packet was last seen whose payload no hook could read, and how many there were.
  std::pair<Time, uint64_t> unreadable() const { return unreadable_; }
  const Forwarding& forwarding() const { return forwarding_; }
  uint64_t evicted() const { return evicted_; }
  uint64_t not_dns() const { return not_dns_; }

 private:
  struct Query;
  struct Check {
    Time at{};
    Query* query = nullptr;  // null once it is settled or has a later check
  };
  struct Query {
    Journey journey;
    Flight request;
    Flight reply;
    std::vector<FlowKey> keys;  // one for each tuple that the request had
    std::vector<PacketId> packets;
    std::list<Query>::iterator position;
    Check* check = nullptr;
    bool looked_at = false;
  };
  struct Owner {
    Query* query = nullptr;
    Leg leg = Leg::request;
  };

  void identify(const PacketEvent& event);
  Query* query_for_request(const PacketEvent& first, const DnsMessage& message);
  Query* query_for_reply(const Hop& hop, const DnsMessage& message);
  void add_hop(Owner owner, const PacketEvent& event);
  void note_tuple(Query& query, const PacketEvent& event);
  void note_progress(Owner owner, const Hop& hop);
  void recycle(Query& query);
  void take_early_looks(Time now);
  void schedule_check(Query& query, Time time);
  bool is_conclusive(const Query& query);
  bool reply_arrived(const Query& query);
  void settle(Query& query, Time now, bool cut_short);
  template <typename Visit>
  void for_each_recent(Visit visit);

  TrackerContext& context_;
  std::list<Query> queries_;  // oldest first
  std::list<Query> spare_;
  NodePool pool_;
  std::pmr::unordered_multimap<FlowKey, Query*, FlowKey::Hash> by_key_{&pool_};
  std::pmr::unordered_map<PacketId, Owner> by_packet_{&pool_};
  PacketId latest_packet_ = 0;
  Flight* latest_flight_ = nullptr;
  DnsMessage message_;  // kept for the room in its name
  // Packets whose payload has not been read yet.
  std::unordered_map<PacketId, std::vector<PacketEvent>> unidentified_;
  std::deque<Check> checks_;
  RetryLinker retries_;
  Forwarding forwarding_;
  std::pair<Time, uint64_t> unreadable_{Time::min(), 0};
  uint64_t evicted_ = 0;
  uint64_t not_dns_ = 0;
};

}  // namespace dnstrace
