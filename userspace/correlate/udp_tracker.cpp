#include "correlate/udp_tracker.h"

#include <algorithm>

#include "correlate/forwarding.h"
#include "model/dns_answers.h"

namespace dnstrace {
namespace {

constexpr size_t kDnsHeaderSize = 12;
// How far back to look for the query behind a failed call or an ICMP error that quotes no DNS id.
constexpr size_t kMostRecent = 512;

bool asks_the_same(const Journey& query, const DnsMessage& message) {
  return !message.question || !query.dns.question || query.dns.question->same_as(*message.question);
}

bool is_readable(const PacketEvent& event) {
  return event.payload.size() >= std::min<size_t>(event.payload_size, DnsMessage::kMostBytesNeeded);
}

// A clone is seen for the first time too, but further along.
bool is_first_hop(const PacketEvent& event) {
  return event.first_sight && (event.hop.step == Step::send || event.hop.step == Step::receive);
}

// Returns whether the server's call was for that query.
bool take_failed_reply(Query& query, const SocketEvent& call) {
  const Hop& arrival = query.request.latest();
  if (query.journey.failed_call || !query.reply.empty() || arrival.step != Step::deliver ||
      arrival.netns != call.netns || arrival.tuple.src != call.tuple.dst)
    return false;
  query.journey.failed_call = call;
  return true;
}

// ipvlan in its L3 modes takes a pod's packet and sends it anew from the node's namespace.
bool is_sent_on(const Query& query, const Hop& send) {
  if (query.request.empty()) return false;
  const Hop& last = query.request.latest();
  return last.step == Step::transmit && last.netns == query.journey.client_netns &&
         last.netns != send.netns && send.time - last.time < kGrace;
}

}  // namespace

template <typename Visit>
void UdpTracker::for_each_recent(Visit visit) {
  size_t visited = 0;
  auto& all = queries_.all();
  for (auto query = all.rbegin(); query != all.rend() && visited++ < kMostRecent; ++query)
    visit(queries_.open(*query));
}

// Every query pays for the calls that this and settle() make.
[[gnu::flatten]] void UdpTracker::on_packet(const PacketEvent& event) {
  if (const auto* carrier = queries_.carrier_of(event.packet)) {
    Query& query = queries_.open(*carrier->query);
    if (carrier->leg == Leg::reply && event.first_sight) read_reply(query, event.payload);
    add_hop(query, carrier->leg, event);
  } else if (event.payload_size < kDnsHeaderSize) {
    not_dns_ += is_first_hop(event);
  } else if (is_readable(event)) {
    identify(event);
  } else {
    unread_.hold(event);
  }
}

// Of a paired query, whose reply has had its id from the start.
void UdpTracker::read_reply(Query& query, Bytes payload) {
  if (!message_.read(payload)) return;
  DnsDetails& dns = query.journey.dns;
  dns.rcode = message_.rcode;
  dns.truncated = message_.truncated;
  keep_reply(payload, dns.reply);
}

void UdpTracker::on_paired_query(const PairedQuery& paired) {
  if (paired.request.empty()) return;
  const Hop& first = paired.request.front();
  const auto* carrier = queries_.carrier_of(paired.packet);
  OpenQuery* const known = carrier != nullptr ? carrier->query : nullptr;
  // It has had its verdict.
  if (known == nullptr && first.time + context_.timeout <= ticked_at_) return;
  if (known == nullptr && (!message_.read(paired.question) || message_.is_reply)) {
    not_dns_++;
    return;
  }
  if (known == nullptr) make_room(first.time);
  Query& query = known != nullptr ? queries_.open(*known) : open_query(first, paired.process, message_);
  if (known == nullptr) {
    queries_.add_packet(query, paired.packet, Leg::request);
    queries_.add_packet(query, paired.packet + 1, Leg::reply);
  }
  if (!paired.reply.empty()) query.journey.dns.rcode = paired.rcode;
  for (const std::vector<Hop>* hops : {&paired.request, &paired.reply}) {
    for (const Hop& hop : *hops) {
      const Flight& flight = hop.leg == Leg::request ? query.request : query.reply;
      if (flight.empty() || flight.latest().time < hop.time)
        add_hop(query, hop.leg, {.packet = hop.packet, .hop = hop});
    }
  }
  std::erase_if(failed_replies_, [&](const SocketEvent& call) {
    return call.time > first.time && take_failed_reply(query, call);
  });
}

bool UdpTracker::was_on_standby(const Query& query) const {
  const Flight& flight = query.reply.empty() ? query.request : query.reply;
  return context_.was_on_standby(query.journey.start, flight.latest().time + kGrace);
}

bool UdpTracker::has_overdue(Time time) {
  auto& all = queries_.all();
  for (auto handle = all.begin(); handle != all.end() && handle->start < time; ++handle) {
    if (handle->packed) return true;
    const Query& query = queries_.open(*handle);
    const bool only_passes = query.journey.client_netns == 0 && query.reply.empty() &&
                             !stays_in_sight_on_standby(query.request.latest());
    if (only_passes && context_.was_on_standby(handle->start, Time::max())) continue;
    if (!reply_arrived(query) && !query.shared_answer) return true;
  }
  return false;
}

void UdpTracker::identify(const PacketEvent& event) {
  const std::vector<PacketEvent> held = unread_.take(event.packet);
  const PacketEvent& first = held.empty() ? event : held.front();
  if (!message_.read(event.payload)) {
    not_dns_ += is_first_hop(first);
    return;
  }
  if (queries_.surplus() != nullptr) make_room(event.hop.time);
  // The message knows its direction even when both ports are DNS ports.
  const Leg leg = message_.is_reply ? Leg::reply : Leg::request;
  Query* query =
      message_.is_reply ? query_for_reply(first.hop, message_) : query_for_request(first, message_);
  if (query == nullptr || !queries_.add_packet(*query, event.packet, leg)) return;
  if (leg == Leg::reply) keep_reply(event.payload, query->journey.dns.reply);
  for (const PacketEvent& earlier : held) add_hop(*query, leg, earlier);
  add_hop(*query, leg, event);
}

// When no more can be packed it is the later queries that go, so that the earlier ones still get their
// verdicts as they time out.
[[gnu::noinline]] void UdpTracker::make_room(Time now) {
  while (Query* query = queries_.surplus()) {
    latest_flight_ = nullptr;
    if (query->handle->check != nullptr && is_conclusive(*query)) {
      settle(*query, now, false);
      continue;
    }
    if (!query->handle->looked_at) take_early_look(*query, now);
    if (queries_.pack(*query)) continue;
    evicted_++;
    settle(*query, now, true);
  }
}

// A bridge that floods a frame sends its copies first, so they show its translation before the original does.
// On standby, the original may not have been seen since it was sent.
Query* UdpTracker::original_of_copy(const Hop& copy, const DnsMessage& message) {
  const bool is_way_unseen =
      (is_outbound(copy.step) || copy.step == Step::deliver || copy.step == Step::drop) &&
      context_.was_on_standby(copy.time - kGrace, copy.time);
  if (!is_outbound(copy.step) && !is_way_unseen) return nullptr;
  size_t visited = 0;
  auto& all = queries_.all();
  for (auto handle = all.rbegin();
       handle != all.rend() && copy.time - handle->start < kGrace && visited++ < kMostRecent; ++handle) {
    Query& query = queries_.open(*handle);
    if (query.request.empty() || query.journey.dns.id != message.id || !asks_the_same(query.journey, message))
      continue;
    const Hop& last = query.request.latest();
    if (ends_path(last.step) && !(is_way_unseen && may_be_drop_of_copy(last))) continue;
    // Masquerading leaves the IP id.
    const bool has_same_sender =
        copy.tuple.src == query.journey.asked.src || (copy.ip_id != 0 && copy.ip_id == last.ip_id);
    if ((last.netns == copy.netns && !is_outbound(last.step) && is_outbound(copy.step)) ||
        (is_way_unseen && query.journey.client_netns != 0 && has_same_sender))
      return &query;
  }
  return nullptr;
}

Query* UdpTracker::query_for_request(const PacketEvent& first, const DnsMessage& message) {
  const Hop& hop = first.hop;
  const bool is_fresh = hop.step == Step::send && hop.tunnel == Tunnel::none;
  // NAT gives the two packets of a conntrack clash one tuple, and only the one that was not dropped can
  // arrive.
  const auto rank = [&](const Query& query) {
    const bool can_arrive = hop.step == Step::receive && !query.request.every_copy_dropped();
    return std::tuple(query.request.has_sent(hop.tuple), can_arrive, query.journey.id);
  };
  Query* best = nullptr;
  queries_.for_each_with(FlowKey::of(hop.tuple, Leg::request, hop.netns, message.id), [&](Query& query) {
    if (asks_the_same(query.journey, message) && (!best || rank(query) > rank(*best))) best = &query;
  });
  if (best && (is_fresh ? is_sent_on(*best, hop) : !best->request.has_crossed(hop))) return best;
  if (Query* original = best == nullptr ? original_of_copy(hop, message) : nullptr) return original;
  // The remains of an exchange that is settled, or that began before the trace.
  if (ends_path(hop.step) && !(begins_on_standby(first) && context_.was_on_standby(hop.time, hop.time)))
    return nullptr;
  return &open_query(hop, first.process, message);
}

Query& UdpTracker::open_query(const Hop& hop, const Process& process, const DnsMessage& message) {
  Query& query = queries_.add(hop.time);
  Journey& journey = query.journey;
  journey.id = ++context_.last_id;
  journey.start = hop.time;
  journey.asked = hop.tuple;
  journey.client_netns = sender_netns(hop);
  journey.process = process;
  journey.question_hash = message.question->hash();
  journey.dns.question = message.question;
  journey.dns.id = message.id;
  context_.forwarding.on_sent(journey);
  journey.retry_of = retries_.begin(journey);
  return query;
}

// Retries often share their id and port, so several queries may fit.
Query* UdpTracker::query_for_reply(const Hop& hop, const DnsMessage& message) {
  const bool is_fresh = hop.step == Step::send && hop.tunnel == Tunnel::none;
  const auto claim = [&](const Query& query) {
    if (query.reply.empty()) return query.request.every_copy_dropped() ? 2 : 3;
    const bool repeated = is_fresh || query.reply.has_crossed(hop);
    if (repeated) return query.reply.delivered() ? 0 : 1;
    // A copy of a reply that is under way.
    return hop.time - query.reply.latest().time < kGrace ? 4 : 1;
  };

  const auto rank = [&](const Query& query) {
    return std::tuple(hop.step != Step::forward && query.request.has_sent(hop.tuple.reversed()), claim(query),
                      query.journey.id);
  };
  Query* best = nullptr;
  queries_.for_each_with(FlowKey::of(hop.tuple, Leg::reply, hop.netns, message.id), [&](Query& query) {
    if (asks_the_same(query.journey, message) && (!best || rank(query) > rank(*best))) best = &query;
  });
  if (best == nullptr || claim(*best) == 0) return nullptr;
  if (best->handle->crowds_out) crowd_answered_at_ = hop.time;
  best->journey.dns.rcode = message.rcode;
  best->journey.dns.truncated = message.truncated;
  if (is_fresh) context_.forwarding.on_reply(best->journey, hop.netns);
  return best;
}

void UdpTracker::note_tuple(Query& query, const PacketEvent& event) {
  const Hop& hop = event.hop;
  if (event.nat_path != 0 && !query.journey.nat && hop.tuple.dst != query.journey.asked.dst) {
    query.journey.nat = context_.rule_paths.find_dnat(event.nat_path);
  }
  queries_.add_key(query, FlowKey::of(hop.tuple, Leg::request, hop.netns, query.journey.dns.id.value_or(0)));
}

[[gnu::flatten, gnu::noinline]] void UdpTracker::add_hop(Query& query, Leg leg, const PacketEvent& event) {
  const Hop& hop = event.hop;
  const bool is_request = leg == Leg::request;
  Flight& flight = is_request ? query.request : query.reply;
  if (is_request && (flight.empty() || flight.latest().tuple != hop.tuple)) note_tuple(query, event);
  flight.add(event.packet, hop, leg);
  latest_packet_ = event.packet;
  // Each transmission of a reply to another node may be its last.
  latest_flight_ = is_request || query.journey.client_netns != 0 ? &flight : nullptr;
  const bool may_leave = hop.step == Step::transmit || hop.step == Step::send;
  if (ends_path(hop.step) || (may_leave && query.journey.client_netns == 0)) note_progress(query, leg, hop);
}

void UdpTracker::note_progress(Query& query, Leg leg, const Hop& hop) {
  const bool is_request = leg == Leg::request;
  if (is_request && hop.step == Step::deliver) context_.forwarding.on_delivered(query.journey, hop);
  const bool remote_client = query.journey.client_netns == 0;
  const bool may_arrive = hop.step == Step::deliver || (remote_client && !is_refusal(hop.step));
  if (!is_request && may_arrive && reply_arrived(query)) {
    const uint8_t rcode = query.journey.dns.rcode.value_or(0);
    is_server_error(rcode) ? retries_.refused(query.journey) : retries_.succeeded(query.journey);
    schedule_check(query, hop.time);
  } else if (hop.step == Step::drop) {
    retries_.refused(query.journey);
    schedule_check(query, hop.time);
  }
}

void UdpTracker::on_icmp(const IcmpEvent& event) {
  if (!event.first_sight || event.hop.step != Step::receive || event.hop.leg != Leg::request) return;
  for_each_recent([&](Query& query) {
    const uint16_t id = query.journey.dns.id.value_or(0);
    const FlowKey key = FlowKey::of(event.hop, event.dns_id.value_or(id));
    if (query.journey.rejection || std::find(query.keys.begin(), query.keys.end(), key) == query.keys.end())
      return;
    query.journey.rejection = Rejection{event.hop, event.sender, event.icmp};
    retries_.refused(query.journey);
    // An error without a DNS id may be about another query on the same socket, whose answer can still come.
    if (event.dns_id) schedule_check(query, event.hop.time);
  });
}

void UdpTracker::on_filter(const FilterEvent& event) {
  const auto* carrier = queries_.carrier_of(event.packet);
  if (carrier == nullptr) return;
  Query& query = queries_.open(*carrier->query);
  (carrier->leg == Leg::request ? query.request : query.reply)
      .note_filter(event.packet, context_.rule_paths.find(event.path));
}

bool UdpTracker::absorb_failed_call(const SocketEvent& event) {
  bool absorbed = false;
  for_each_recent([&](Query& query) {
    const Tuple& asked = query.journey.asked;
    if (event.leg == Leg::request) {
      // The kernel reports a drop, or an ICMP error, through the socket's next call.
      absorbed |= query.journey.client_netns == event.netns && asked.src.port == event.tuple.src.port &&
                  asked.dst == event.tuple.dst &&
                  (query.journey.rejection || query.request.every_copy_dropped());
      return;
    }
    absorbed = absorbed || take_failed_reply(query, event);
  });
  // Its query may still be in the kernel's table.
  if (!absorbed && event.leg == Leg::reply && context_.was_on_standby(event.time, event.time)) {
    if (failed_replies_.size() >= kMostRecent) failed_replies_.pop_front();
    failed_replies_.push_back(event);
  }
  return absorbed;
}

void UdpTracker::schedule_check(Query& query, Time time) {
  OpenQuery& handle = *query.handle;
  if (handle.check != nullptr) handle.check->query = nullptr;
  handle.check = &checks_.emplace_back(OpenQuery::Check{time + kGrace, &handle});
}

bool UdpTracker::reply_arrived(const Query& query) {
  if (query.reply.delivered()) return true;
  if (query.journey.client_netns != 0 || query.reply.empty()) return false;
  // On standby, an answer for another node is taken to have left unless it is dropped.
  return query.reply.just_left(context_.leads_outside) ||
         (was_on_standby(query) && !query.reply.every_copy_dropped());
}

bool UdpTracker::is_conclusive(const Query& query) {
  // On standby, either drop may be that of a copy, so an answer may still come.
  const Hop& latest = (query.reply.empty() ? query.request : query.reply).latest();
  const bool is_unexplained = latest.step == Step::drop && !latest.has_reason &&
                              latest.drop_kind == DropKind::other && latest.route_error == 0;
  if ((is_unexplained || is_drop_of_twin(latest)) && !query.reply.delivered() && was_on_standby(query))
    return false;
  if (!query.reply.empty()) return reply_arrived(query) || query.reply.every_copy_dropped();
  return (query.request.every_copy_dropped() && !query.request.taken_from_queue()) ||
         query.journey.rejection.has_value();
}

// A forwarder answers a query that one socket sent twice only once, and the client needs no more.
void UdpTracker::share_with_duplicates(const Query& answered) {
  const Journey& own = answered.journey;
  queries_.for_each_with(answered.keys.front(), [&](Query& other) {
    const Journey& duplicate = other.journey;
    if (&other == &answered || !other.reply.empty() || other.shared_answer || duplicate.asked != own.asked ||
        duplicate.question_hash != own.question_hash || duplicate.start > own.reply->path.front().time ||
        *own.answered_at - duplicate.start > context_.slow)
      return;
    // A try that a client repeats after waiting may well have been lost outside.
    const bool left_together = std::chrono::abs(duplicate.start - own.start) < 2 * kGrace;
    if (other.request.delivered() ||
        (left_together && (other.request.just_left(context_.leads_outside) || was_on_standby(other))))
      other.shared_answer = std::make_shared<SharedAnswer>(SharedAnswer{*own.reply, own.dns});
  });
}

[[gnu::flatten, gnu::noinline]] void UdpTracker::settle(Query& query, Time now, bool cut_short) {
  Journey& journey = query.journey;
  journey.end = now;
  journey.cut_short = cut_short;
  const bool was_dropped = query.request.every_copy_dropped() && !query.request.taken_from_queue();
  const bool has_left_unseen = journey.client_netns == 0 && was_on_standby(query);
  journey.request = std::move(query.request).fate(context_.leads_outside);
  if (!query.reply.empty()) {
    const Fate& reply = journey.reply.emplace(std::move(query.reply).fate(context_.leads_outside));
    if (reply.end == Fate::End::delivered || (reply.end == Fate::End::left && journey.client_netns == 0) ||
        (reply.end == Fate::End::vanished && has_left_unseen)) {
      journey.answered_at = reply.last().time;
      if (query.handle->has_alike) share_with_duplicates(query);
    }
  } else if (query.shared_answer && !was_dropped && !journey.rejection) {
    journey.answered_at = journey.reply.emplace(query.shared_answer->reply).last().time;
    journey.dns = query.shared_answer->dns;
  } else {
    // Its answer could not have found it.
    const bool may_be_answered =
        !was_dropped && query.handle->crowded_out && crowd_answered_at_ >= journey.start;
    evicted_ += may_be_answered && !cut_short;
    journey.cut_short |= may_be_answered;
    journey.unreadable = !was_dropped && unread_.may_hide_answer(query.keys, journey.start);
  }
  latest_flight_ = nullptr;
  context_.forwarding.on_settled(journey);
  context_.settle(journey);
  queries_.remove(query);
}

void UdpTracker::take_early_look(Query& query, Time now) {
  query.handle->looked_at = true;
  if (query.reply.empty() && !query.request.delivered() && !was_on_standby(query))
    context_.take_early_look(query.journey, query.request.fate(context_.leads_outside), now);
}

void UdpTracker::on_tick(Time now) {
  ticked_at_ = now;
  unread_.on_tick(now, context_.timeout + 1s);
  while (!checks_.empty() && checks_.front().at <= now) {
    OpenQuery* handle = checks_.front().query;
    checks_.pop_front();
    if (handle == nullptr) continue;
    handle->check = nullptr;
    if (Query& query = queries_.open(*handle); is_conclusive(query)) settle(query, now, false);
  }
  auto& all = queries_.all();
  while (!all.empty() && all.front().start + context_.timeout <= now) {
    Query& query = queries_.open(all.front());
    // A packet that is moving at this very moment has not been lost.
    const Hop& latest = (query.reply.empty() ? query.request : query.reply).latest();
    const Time deadline = query.journey.start + context_.timeout;
    if (now - latest.time < kGrace && now - deadline < kGrace * 2) break;
    settle(query, deadline, false);
  }
  for (auto handle = all.rbegin(); handle != all.rend() && !handle->looked_at; ++handle) {
    if (now - handle->start >= kGrace * 2) take_early_look(queries_.open(*handle), now);
  }
  make_room(now);
  retries_.forget_old(now);
}

void UdpTracker::show(const OpenJourneys& open) const {
  // They are in the order of their events, which is nearly that of time.
  const auto& all = queries_.all();
  for (auto handle = all.rbegin(); handle != all.rend() && handle->start > open.from - 1s; ++handle) {
    if (!open.include(handle->start)) continue;
    Query query = queries_.copy_of(*handle);
    query.journey.request = std::move(query.request).fate(context_.leads_outside);
    open.visit(std::move(query.journey));
  }
}

void UdpTracker::finish(Time now) {
  while (!queries_.all().empty()) {
    Query& query = queries_.open(queries_.all().front());
    settle(query, now, !is_conclusive(query));
  }
  checks_.clear();
}

}  // namespace dnstrace
