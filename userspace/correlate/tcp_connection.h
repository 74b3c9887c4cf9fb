// One TCP connection, which holds a probe or any number of DNS queries.
#pragma once

#include <list>

#include "correlate/dns_stream.h"
#include "correlate/journey.h"
#include "correlate/tcp_direction.h"

namespace dnstrace {

class TcpConnection {
 public:
  enum class Use : uint8_t {
    dns,
    probe,
    possible_probe,  // the kubelet's, and reported only if its request says that it is a probe
    dependency,      // a DNS server's own, of which only the handshake is followed
  };

  TcpConnection(TrackerContext& context, Use use, const Tuple& asked, NetnsId client_netns, Process process,
                Time start);

  // Returns whether it keeps the packet; take_released_packets() tells when that ends.
  bool on_packet(const PacketEvent& event);
  void on_icmp(const IcmpEvent& event);
  void on_filter(const FilterEvent& event);
  void on_client_close(Time time);
  // Settles what is due. With `last_call`, settles everything.
  void on_tick(Time now, bool last_call);

  // Whether a SYN belongs to another connection that reuses the ports.
  bool is_replaced_by(const PacketEvent& syn) const {
    return requests_.started() && !requests_.has_syn(syn.tcp.seq);
  }
  // When the oldest unsettled exchange began.
  std::optional<Time> pending_since() const;
  // Whether it has had no sign of an answer to something that began before then.
  bool is_overdue(Time time) const {
    const bool has_sign =
        use_ != Use::dns && (first_reply_at_ || (connected_at_ && requests_.sent_until() <= 0));
    // Nobody waits for the answer, and the way to the server works.
    const bool is_given_up = use_ == Use::dns && client_closed_at_ &&
                             requests_.acknowledged_until() >= std::max<int64_t>(requests_.sent_until(), 0);
    const Time since = pending_since().value_or(time);
    return use_ != Use::possible_probe && !has_sign && !is_given_up && since < time &&
           (stays_in_sight_ || template_.client_netns != 0 || !context_.was_on_standby(since, Time::max()));
  }
  size_t open_exchanges() const { return pending_since() ? std::max<size_t>(queries_.size(), 1) : 0; }
  // The queries and segments that it keeps.
  size_t weight() const { return queries_.size() + requests_.segment_count() + replies_.segment_count(); }
  void show(const OpenJourneys& open) const;
  bool is_over(Time now) const;
  // The packets that it no longer needs to hear about.
  std::vector<PacketId> take_released_packets(bool all);

 private:
  struct Query {
    Journey journey;
    int64_t begin = 0;
    int64_t end = 0;
    std::optional<int64_t> reply_end;
    NetnsId server_netns = 0;  // once it has been delivered on this node
  };

  void note_flags(const PacketEvent& event);
  Time in_step_at() const;
  void read_dns(const PacketEvent& event, int64_t offset);
  void read_http(const PacketEvent& event, int64_t offset);
  void note_delivered(const Hop& arrival);
  void note_arrivals();
  Journey new_journey(Time start);
  bool connected() const { return !requests_.saw_syn() || replies_.arrived_until() >= 0; }
  std::optional<Fate> fate_of(const TcpDirection& direction, int64_t offset, Time until) const;
  void describe(Journey& journey, int64_t request_end, std::optional<int64_t> reply_end) const;
  void forget_segments();
  void settle_opening(Time end, bool cut_short);
  void settle_query(Query& query, Time end, bool cut_short);
  void tick_queries(Time now, bool last_call);
  std::optional<Time> broken_since(Time now) const;

  TrackerContext& context_;
  Use use_;
  // Whether the probe, or a DNS connection's handshake, still awaits its verdict.
  bool opening_ = true;
  Journey template_;  // what all of its exchanges share
  TcpDirection requests_;
  TcpDirection replies_;
  DnsStream request_stream_;
  DnsStream reply_stream_;
  std::list<Query> queries_;
  std::string request_start_;
  std::string reply_start_;
  std::vector<PacketId> released_;

  std::optional<Time> last_answered_start_;
  std::optional<Time> connected_at_;
  std::optional<Time> first_reply_at_;
  std::optional<Time> client_closed_at_;
  std::optional<Time> client_reset_at_;
  std::optional<Time> released_at_;
  bool client_finished_ = false;  // with a FIN or a close, before the server did
  std::optional<Time> server_closed_at_;
  std::optional<Time> refused_at_;
  std::optional<Rejection> rejection_;
  bool stays_in_sight_ = false;  // on standby
  bool reset_ = false;
  bool unread_reply_ = false;
  Time last_activity_;
};

}  // namespace dnstrace
