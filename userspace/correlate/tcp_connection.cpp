#include "correlate/tcp_connection.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "correlate/forwarding.h"
#include "model/http.h"

namespace dnstrace {
namespace {

// Longer than the longest wait between retransmissions, so that one SYN is never two exchanges.
constexpr Duration kIdleLimit = 130s;
constexpr size_t kMostQueries = 4096;
constexpr size_t kHttpStartSize = 272;
constexpr int64_t kEverything = std::numeric_limits<int64_t>::max();

void keep_first(std::optional<Time>& slot, Time time) {
  if (!slot) slot = time;
}

}  // namespace

TcpConnection::TcpConnection(TrackerContext& context, Use use, const Tuple& asked, NetnsId client_netns,
                             Process process, Time start)
    : context_(context), use_(use), last_activity_(start) {
  template_.kind = use == Use::dns ? Kind::dns : use == Use::dependency ? Kind::connection : Kind::probe;
  template_.protocol = Protocol::tcp;
  template_.start = start;
  template_.asked = asked;
  template_.client_netns = client_netns;
  template_.process = process;
}

Journey TcpConnection::new_journey(Time start) {
  Journey journey = template_;
  journey.id = ++context_.last_id;
  journey.start = start;
  return journey;
}

bool TcpConnection::on_packet(const PacketEvent& event) {
  stays_in_sight_ |= stays_in_sight_on_standby(event.hop);
  last_activity_ = event.hop.time;
  if (use_ != Use::dns && !opening_) return false;
  const bool is_request = event.hop.leg == Leg::request;
  if (is_request && event.nat_path != 0 && !template_.nat && event.hop.tuple.dst != template_.asked.dst) {
    template_.nat = context_.rule_paths.find_dnat(event.nat_path);
  }
  const TcpDirection::Segment* segment = nullptr;
  if (event.tcp.syn() || event.payload_size > 0) {
    if (event.tcp.syn()) (is_request ? request_stream_ : reply_stream_).start_at_zero();
    const bool remote_receiver = !is_request && template_.client_netns == 0;
    segment = (is_request ? requests_ : replies_).add(event, remote_receiver, context_.leads_outside);
    if (segment != nullptr && event.payload_size > 0 && (event.first_sight || !event.payload.empty())) {
      const int64_t offset = std::max<int64_t>(segment->begin, 0);
      use_ == Use::dns ? read_dns(event, offset) : read_http(event, offset);
    }
  }
  if (event.first_sight) note_flags(event);
  if (is_request && event.hop.step == Step::deliver) note_delivered(event.hop);
  const bool kept = segment != nullptr;
  note_arrivals();
  return kept;
}

void TcpConnection::note_flags(const PacketEvent& event) {
  const Hop& hop = event.hop;
  const bool is_request = hop.leg == Leg::request;
  if (event.tcp.has_ack() && !event.tcp.rst())
    (is_request ? replies_ : requests_).acknowledge(event.tcp.ack, hop.time);
  if (is_request) {
    // A local client's close is seen at its socket. A DNS client may send its FIN and still listen.
    const bool closes = event.tcp.rst() || (event.tcp.fin() && use_ != Use::dns);
    if (closes && template_.client_netns == 0) on_client_close(hop.time);
    client_finished_ |= event.tcp.fin() && !server_closed_at_;
    if (event.tcp.rst() && !server_closed_at_) keep_first(client_reset_at_, hop.time);
    return;
  }
  // Many servers take a client's FIN to mean that it wants no more answers.
  if (client_finished_ && (event.tcp.fin() || event.tcp.rst())) keep_first(released_at_, hop.time);
  // A reset that answers a closed client's last segments says nothing about the exchange.
  if (client_closed_at_ || !(event.tcp.fin() || event.tcp.rst())) return;
  keep_first(server_closed_at_, hop.time);
  if (!event.tcp.rst()) return;
  if (!reset_ && hop.step == Step::receive) rejection_ = Rejection{hop, hop.tuple.src.address, std::nullopt};
  reset_ = true;
  keep_first(refused_at_, hop.time);
}

// What looks like a new query may be the retransmission of one whose answer went unseen, hence the margins.
Time TcpConnection::in_step_at() const {
  const Time opened = template_.start - (requests_.saw_syn() ? 0s : kIdleLimit);
  return last_answered_start_ ? std::max(opened, *last_answered_start_ - context_.timeout) : opened;
}

void TcpConnection::read_dns(const PacketEvent& event, int64_t offset) {
  const bool is_request = event.hop.leg == Leg::request;
  DnsStream& stream = is_request ? request_stream_ : reply_stream_;
  for (DnsStream::Framed& framed : stream.add(offset, event.payload_size, event.payload)) {
    if (framed.message.is_reply == is_request) continue;
    if (is_request) {
      if (queries_.size() >= kMostQueries) {
        settle_query(queries_.front(), event.hop.time, true);
        queries_.pop_front();
      }
      // The first query also waited for the handshake.
      const Duration handshake = framed.begin == 0 && connected_at_ ? *connected_at_ - template_.start : 0s;
      Query& query =
          queries_.emplace_back(Query{new_journey(event.hop.time - handshake), framed.begin, framed.end});
      query.journey.in_step_at = in_step_at();
      query.journey.question_hash = framed.message.question->hash();
      query.journey.dns = {std::move(framed.message.question), framed.message.id, std::nullopt};
      context_.forwarding.on_sent(query.journey);
      opening_ = false;
      continue;
    }
    const auto asked = std::find_if(queries_.begin(), queries_.end(), [&](const Query& query) {
      return query.journey.dns.id == framed.message.id && !query.reply_end;
    });
    if (asked == queries_.end()) continue;
    context_.forwarding.on_reply(asked->journey, asked->server_netns);
    asked->reply_end = framed.end;
    asked->journey.dns.rcode = framed.message.rcode;
    asked->journey.dns.reply = std::move(framed.reply);
  }
}

void TcpConnection::read_http(const PacketEvent& event, int64_t offset) {
  const bool is_request = event.hop.leg == Leg::request;
  std::string& start = is_request ? request_start_ : reply_start_;
  const int64_t skip = std::ssize(start) - offset;
  if (skip >= 0 && skip < std::ssize(event.payload) && start.size() < kHttpStartSize) {
    start.append(event.payload.begin() + skip, event.payload.end());
  }
  if (is_request && has_kubelet_user_agent(start)) use_ = Use::probe;
}

void TcpConnection::note_delivered(const Hop& arrival) {
  for (auto query = queries_.rbegin(); query != queries_.rend() && query->server_netns == 0; ++query) {
    if (query->end > requests_.arrived_until()) continue;
    query->server_netns = arrival.netns;
    context_.forwarding.on_delivered(query->journey, arrival);
  }
}

void TcpConnection::note_arrivals() {
  // If the answer to the SYN went unseen, the server's first bytes stand for it.
  if (requests_.saw_syn() && connected())
    keep_first(connected_at_, replies_.saw_syn() ? replies_.last_arrival() : last_activity_);
  if (use_ != Use::dns) {
    if (replies_.arrived_until() > 0 && !client_closed_at_)
      keep_first(first_reply_at_, replies_.last_arrival());
    return;
  }
  if (requests_.started() && connected()) opening_ = false;
  const size_t answered = std::erase_if(queries_, [&](Query& query) {
    if (!query.reply_end || replies_.arrived_until() < *query.reply_end) return false;
    // If both were read from retransmissions, the answer arrived before the query is known to have begun.
    query.journey.answered_at = std::max(replies_.last_arrival(), query.journey.start);
    last_answered_start_ = query.journey.start;
    settle_query(query, replies_.last_arrival(), false);
    return true;
  });
  if (answered == 0) return;
  requests_.forget_until(queries_.empty() ? requests_.arrived_until() : queries_.front().begin, released_);
  replies_.forget_until(replies_.arrived_until(), released_);
}

void TcpConnection::on_icmp(const IcmpEvent& event) {
  if (event.hop.leg != Leg::request || event.icmp.is_too_big()) return;
  // An open connection survives these errors.
  if (!connected()) keep_first(refused_at_, event.hop.time);
  if (event.first_sight && event.hop.step == Step::receive && !rejection_) {
    rejection_ = Rejection{event.hop, event.sender, event.icmp};
  }
}

void TcpConnection::on_filter(const FilterEvent& event) {
  const SharedRulePath path = context_.rule_paths.find(event.path);
  requests_.note_filter(event.packet, path);
  replies_.note_filter(event.packet, path);
}

void TcpConnection::on_client_close(Time time) {
  keep_first(client_closed_at_, time);
  client_finished_ |= !server_closed_at_;
}

std::optional<Fate> TcpConnection::fate_of(const TcpDirection& direction, int64_t offset, Time until) const {
  const TcpDirection::Segment* segment = direction.segment_with(offset, until);
  if (segment == nullptr) return std::nullopt;
  return segment->flight.fate(context_.leads_outside);
}

// The exchange needs the request's bytes up to `request_end`, and the reply's up to `reply_end` if known.
void TcpConnection::describe(Journey& journey, int64_t request_end, std::optional<int64_t> reply_end) const {
  const Time until = journey.end;
  journey.request = fate_of(requests_, std::min(requests_.arrived_until(), request_end - 1), until);
  if (journey.answered_at && reply_end) {
    journey.reply = fate_of(replies_, *reply_end - 1, until);
  } else if (requests_.arrived_until() >= request_end && replies_.sent_until() > replies_.arrived_until()) {
    journey.reply = fate_of(replies_, replies_.arrived_until(), until);
  }
  // Later bytes came in past a gap: the server did answer, and the start was lost out of sight.
  const bool reply_has_gap =
      replies_.arrived_until() >= 0 && replies_.sent_until() > replies_.arrived_until();
  journey.connecting = !connected();
  journey.acknowledged =
      !journey.connecting && requests_.acknowledged_until() >= request_end && !reply_has_gap;
  journey.rejection = rejection_;
  journey.reset = reset_;
  journey.server_closed = server_closed_at_.has_value();
  journey.client_reset_at = client_reset_at_;
  journey.released_at = released_at_;
  journey.client_closed = client_closed_at_ && *client_closed_at_ <= until;
  journey.cut_short |= !journey.request || requests_.overflowed() || replies_.overflowed();
}

void TcpConnection::forget_segments() {
  requests_.forget_until(kEverything, released_);
  replies_.forget_until(kEverything, released_);
}

void TcpConnection::settle_query(Query& query, Time end, bool cut_short) {
  query.journey.end = std::max(end, query.journey.start);
  query.journey.cut_short = cut_short;
  query.journey.unreadable |= !query.reply_end && (reply_stream_.is_blind() || unread_reply_);
  describe(query.journey, query.end, query.reply_end);
  context_.forwarding.on_settled(query.journey);
  context_.settle(query.journey);
}

void TcpConnection::settle_opening(Time end, bool cut_short) {
  opening_ = false;
  if (use_ == Use::possible_probe) return;
  Journey journey = new_journey(template_.start);
  journey.end = end;
  journey.cut_short = cut_short;
  journey.probe = {http_request_path(request_start_), std::nullopt};

  const int64_t request_end = std::max<int64_t>(requests_.sent_until(), 0);
  const auto* stuck = replies_.segment_with(replies_.arrived_until(), end - kGrace * 2);
  if (connected_at_ && *connected_at_ <= end && request_end == 0) {
    journey.answered_at = connected_at_;
    describe(journey, 0, 0);
  } else if (first_reply_at_ && (stuck == nullptr || !stuck->flight.every_copy_dropped())) {
    if (journey.probe.path) journey.probe.status = http_response_status(reply_start_);
    // Without the status there is no telling a pass from a failure.
    const bool unread = reply_start_.empty();
    journey.cut_short = false;
    journey.unreadable = unread;
    if (!unread) journey.answered_at = first_reply_at_;
    describe(journey, 1, 1);
  } else {
    describe(journey, request_end, std::nullopt);
  }
  forget_segments();
  context_.settle(journey);
}

// When it became certain that no answer will come, if that was long enough ago for the evidence to be in.
std::optional<Time> TcpConnection::broken_since(Time now) const {
  std::optional<Time> since = refused_at_;
  // The data before a FIN may still be repaired.
  if (!since && replies_.arrived_until() >= replies_.sent_until()) since = server_closed_at_;
  return since && now - *since >= kGrace ? since : std::nullopt;
}

void TcpConnection::tick_queries(Time now, bool last_call) {
  request_stream_.note_received(requests_.arrived_until());
  reply_stream_.note_received(replies_.arrived_until());
  const std::optional<Time> broken = broken_since(last_call ? Time::max() : now);
  const size_t settled = std::erase_if(queries_, [&](Query& query) {
    const bool due = broken || query.journey.start + context_.timeout <= now;
    if (due || last_call) settle_query(query, now, !due);
    return due || last_call;
  });
  if (now - last_activity_ >= kGrace || last_call) {
    if (request_stream_.is_blind()) {
      // There was a query, but neither it nor its answer can be told from the others.
      Query unread{new_journey(last_activity_), requests_.arrived_until(), requests_.sent_until()};
      unread.journey.unreadable = true;
      settle_query(unread, now, false);
      request_stream_.skip_uncaptured();
    }
    if (reply_stream_.is_blind()) {
      unread_reply_ = true;
      reply_stream_.skip_uncaptured();
    }
  }
  if (!queries_.empty()) return;
  unread_reply_ = false;
  if (opening_ || (settled == 0 && now - last_activity_ < context_.timeout)) return;
  forget_segments();
}

void TcpConnection::on_tick(Time now, bool last_call) {
  if (opening_) {
    const Time deadline = template_.start + context_.timeout;
    // A DNS client that gives up early, because another server answered, may still get its handshake.
    const bool closed = client_closed_at_ && use_ != Use::dns;
    const Time end = closed ? std::min(*client_closed_at_, deadline) : deadline;
    const bool refused = !connected() && broken_since(last_call ? Time::max() : now);
    const bool is_open = use_ == Use::dependency && connected_at_ && *connected_at_ <= now;
    if (refused || is_open || end + kGrace <= now || (last_call && closed)) {
      settle_opening(std::min(end, now), false);
    } else if (last_call) {
      settle_opening(now, true);
    }
  }
  if (use_ == Use::dns) tick_queries(now, last_call);
}

std::optional<Time> TcpConnection::pending_since() const {
  if (opening_) return template_.start;
  if (!queries_.empty()) return queries_.front().journey.start;
  if (request_stream_.is_blind()) return last_activity_;
  return std::nullopt;
}

void TcpConnection::show(const OpenJourneys& open) const {
  const auto show_from = [&](Journey journey, int64_t offset, bool is_answered) {
    journey.request = fate_of(requests_, offset, Time::max());
    if (is_answered) journey.reply = fate_of(replies_, offset, Time::max());
    open.visit(std::move(journey));
  };
  // A remote client's handshake counts as done once its answer has left, which may yet be lost.
  const bool is_bare =
      use_ == Use::dns && template_.client_netns == 0 && connected_at_ && requests_.sent_until() <= 0;
  if ((is_bare || (opening_ && use_ != Use::possible_probe)) && open.include(template_.start))
    show_from(template_, -1, is_bare);
  for (const Query& query : queries_) {
    if (open.include(query.journey.start)) show_from(query.journey, query.begin, false);
  }
}

bool TcpConnection::is_over(Time now) const {
  // A closed socket still retransmits, and that must not pass for a new query.
  const bool may_retransmit =
      use_ == Use::dns && !reset_ && connected() && requests_.acknowledged_until() < requests_.sent_until();
  const bool closed = (client_closed_at_ || server_closed_at_ || refused_at_) && !may_retransmit;
  return !pending_since() && now - last_activity_ > (closed ? 1s : kIdleLimit);
}

std::vector<PacketId> TcpConnection::take_released_packets(bool all) {
  if (all) forget_segments();
  return std::exchange(released_, {});
}

}  // namespace dnstrace
