// Joins datagrams into exchanges. Each transmission of a query is one exchange.
#pragma once

#include <deque>

#include "correlate/open_queries.h"
#include "correlate/retries.h"
#include "correlate/unreadable.h"

namespace dnstrace {

class UdpTracker {
 public:
  explicit UdpTracker(TrackerContext& context) : context_(context) {}

  void extend_path(PacketId packet, const EventSink::AddHops& add) {
    if (packet == latest_packet_ && latest_flight_ != nullptr) latest_flight_->extend(packet, add);
  }
  void on_packet(const PacketEvent& event);
  void on_paired_query(const PairedQuery& paired);
  void on_icmp(const IcmpEvent& event);
  void on_filter(const FilterEvent& event);
  // Whether the failed call is explained by, or belongs to, a query that is still pending.
  bool absorb_failed_call(const SocketEvent& event);
  void on_tick(Time now);
  void finish(Time now);

  void show(const OpenJourneys& open) const;
  bool has_pending_before(Time time) const {
    return !queries_.all().empty() && queries_.all().front().start < time;
  }
  bool has_overdue(Time time);
  const UnreadDatagrams& unreadable() const { return unread_; }
  uint64_t evicted() const { return evicted_; }
  uint64_t not_dns() const { return not_dns_; }

 private:
  void identify(const PacketEvent& event);
  Query* original_of_copy(const Hop& copy, const DnsMessage& message);
  Query* query_for_request(const PacketEvent& first, const DnsMessage& message);
  Query& open_query(const Hop& hop, const Process& process, const DnsMessage& message);
  bool was_on_standby(const Query& query) const;
  void read_reply(Query& query, Bytes payload);
  Query* query_for_reply(const Hop& hop, const DnsMessage& message);
  void add_hop(Query& query, Leg leg, const PacketEvent& event);
  void note_tuple(Query& query, const PacketEvent& event);
  void note_progress(Query& query, Leg leg, const Hop& hop);
  void make_room(Time now);
  void take_early_look(Query& query, Time now);
  void schedule_check(Query& query, Time time);
  bool is_conclusive(const Query& query);
  bool reply_arrived(const Query& query);
  void share_with_duplicates(const Query& answered);
  void settle(Query& query, Time now, bool cut_short);
  template <typename Visit>
  void for_each_recent(Visit visit);

  TrackerContext& context_;
  OpenQueries queries_;
  PacketId latest_packet_ = 0;
  Flight* latest_flight_ = nullptr;
  DnsMessage message_;  // kept for the room in its name
  UnreadDatagrams unread_;
  std::deque<OpenQuery::Check> checks_;
  std::deque<SocketEvent> failed_replies_;
  RetryLinker retries_;
  Time ticked_at_ = Time::min();
  Time crowd_answered_at_ = Time::min();
  uint64_t evicted_ = 0;
  uint64_t not_dns_ = 0;
};

}  // namespace dnstrace
