#include "analysis/udp_tracker.h"

#include <algorithm>

namespace dnstrace {
namespace {

constexpr size_t kDnsHeaderSize = 12;
// How far back to look for the query behind a failed call or an ICMP error that quotes no DNS id.
constexpr size_t kMostRecent = 512;
constexpr size_t kMostHeldHops = 64;
constexpr size_t kMostKeys = 16;
constexpr size_t kMostSpare = 2048;
constexpr size_t kMostPackets = 1024;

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

}  // namespace

template <typename Visit>
void UdpTracker::for_each_recent(Visit visit) {
  size_t visited = 0;
  for (auto query = queries_.rbegin(); query != queries_.rend() && visited++ < kMostRecent; ++query)
    visit(*query);
}

void UdpTracker::on_packet(const PacketEvent& event) {
  if (const auto known = by_packet_.find(event.packet); known != by_packet_.end()) {
    add_hop(known->second, event);
  } else if (event.payload_size < kDnsHeaderSize) {
    not_dns_ += is_first_hop(event);
  } else if (is_readable(event)) {
    identify(event);
  } else if (event.first_sight || unidentified_.contains(event.packet)) {
    std::vector<PacketEvent>& held = unidentified_[event.packet];
    if (held.size() < kMostHeldHops) held.emplace_back(event).payload = {};
  }
}

void UdpTracker::identify(const PacketEvent& event) {
  std::vector<PacketEvent> held;
  if (auto entry = unidentified_.extract(event.packet)) held = std::move(entry.mapped());
  const PacketEvent& first = held.empty() ? event : held.front();
  if (!message_.read(event.payload)) {
    not_dns_ += is_first_hop(first);
    return;
  }

  // The message knows its direction even when both ports are DNS ports.
  Owner owner{nullptr, message_.is_reply ? Leg::reply : Leg::request};
  owner.query = message_.is_reply ? query_for_reply(first.hop, message_) : query_for_request(first, message_);
  if (owner.query == nullptr || owner.query->packets.size() >= kMostPackets) return;
  owner.query->packets.push_back(event.packet);
  by_packet_[event.packet] = owner;
  for (const PacketEvent& earlier : held) add_hop(owner, earlier);
  add_hop(owner, event);
}

UdpTracker::Query* UdpTracker::query_for_request(const PacketEvent& first, const DnsMessage& message) {
  const Hop& hop = first.hop;
  if (hop.step != Step::send || hop.tunnel != Tunnel::none) {
    Query* newest = nullptr;
    const auto [begin, end] =
        by_key_.equal_range(FlowKey::of(hop.tuple, Leg::request, hop.netns, message.id));
    for (auto entry = begin; entry != end; ++entry) {
      Query* query = entry->second;
      if (asks_the_same(query->journey, message) && (!newest || query->journey.id > newest->journey.id))
        newest = query;
    }
    // A second arrival at the same place is a remote client's retry, and not a copy.
    if (newest && (hop.step != Step::receive || !newest->request.was_received_at(hop))) return newest;
    // The remains of an exchange that is settled, or that began before the trace.
    if (hop.step >= Step::deliver) return nullptr;
  }

  if (queries_.size() >= kMostPending) {
    Query& oldest = queries_.front();
    const bool conclusive = is_conclusive(oldest);
    if (!conclusive) evicted_++;
    settle(oldest, hop.time, !conclusive);
  }
  if (spare_.empty()) spare_.emplace_back();
  queries_.splice(queries_.end(), spare_, spare_.begin());
  Query& query = queries_.back();
  query.position = std::prev(queries_.end());
  Journey& journey = query.journey;
  journey.id = ++context_.last_id;
  journey.start = hop.time;
  journey.asked = hop.tuple;
  journey.client_netns = sender_netns(hop);
  journey.process = first.process;
  journey.question_hash = message.question->hash();
  journey.dns.question = message.question;
  journey.dns.id = message.id;
  forwarding_.on_sent(journey);
  journey.retry_of = retries_.begin(journey);
  return &query;
}

// Retries often share their id and port, so several queries may fit.
UdpTracker::Query* UdpTracker::query_for_reply(const Hop& hop, const DnsMessage& message) {
  const bool is_fresh = hop.step == Step::send && hop.tunnel == Tunnel::none;
  const auto claim = [&](const Query& query) {
    if (query.reply.empty()) return query.request.every_copy_dropped() ? 2 : 3;
    const bool repeated = is_fresh || (hop.step == Step::receive && query.reply.was_received_at(hop));
    if (repeated) return query.reply.delivered() ? 0 : 1;
    // A copy of a reply that is under way.
    return hop.time - query.reply.latest().time < TrackerContext::kGrace ? 4 : 1;
  };

  Query* best = nullptr;
  const auto [begin, end] = by_key_.equal_range(FlowKey::of(hop.tuple, Leg::reply, hop.netns, message.id));
  for (auto entry = begin; entry != end; ++entry) {
    Query* query = entry->second;
    if (!asks_the_same(query->journey, message)) continue;
    if (!best || std::pair(claim(*query), query->journey.id) > std::pair(claim(*best), best->journey.id))
      best = query;
  }
  if (best == nullptr || claim(*best) == 0) return nullptr;
  best->journey.dns.rcode = message.rcode;
  best->journey.dns.truncated = message.truncated;
  if (is_fresh) forwarding_.on_reply(best->journey, hop.netns);
  return best;
}

void UdpTracker::note_tuple(Query& query, const PacketEvent& event) {
  const Hop& hop = event.hop;
  if (event.nat_path != 0 && !query.journey.nat && hop.tuple.dst != query.journey.asked.dst) {
    query.journey.nat = context_.rule_paths.find_dnat(event.nat_path);
  }
  const FlowKey key = FlowKey::of(hop.tuple, Leg::request, hop.netns, query.journey.dns.id.value_or(0));
  if (query.keys.size() < kMostKeys && !holds(query.keys, key)) {
    query.keys.push_back(key);
    by_key_.emplace(key, &query);
  }
}

void UdpTracker::add_hop(Owner owner, const PacketEvent& event) {
  const Hop& hop = event.hop;
  Query& query = *owner.query;
  const bool is_request = owner.leg == Leg::request;
  Flight& flight = is_request ? query.request : query.reply;
  if (is_request && (flight.empty() || flight.latest().tuple != hop.tuple)) note_tuple(query, event);
  flight.add(event.packet, hop, owner.leg);
  latest_packet_ = event.packet;
  // Each transmission of a reply to another node may be its last.
  latest_flight_ = is_request || query.journey.client_netns != 0 ? &flight : nullptr;
  if (hop.step > Step::transmit || (hop.step == Step::transmit && query.journey.client_netns == 0))
    note_progress(owner, hop);
}

void UdpTracker::note_progress(Owner owner, const Hop& hop) {
  Query& query = *owner.query;
  const bool is_request = owner.leg == Leg::request;
  if (is_request && hop.step == Step::deliver) forwarding_.on_delivered(query.journey, hop);
  const bool remote_client = query.journey.client_netns == 0;
  const bool may_arrive = hop.step == Step::deliver || (remote_client && hop.step == Step::transmit);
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
  const auto known = by_packet_.find(event.packet);
  if (known == by_packet_.end()) return;
  Query& query = *known->second.query;
  (known->second.leg == Leg::request ? query.request : query.reply)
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
    const Hop& arrival = query.request.latest();
    if (absorbed || query.journey.failed_call || !query.reply.empty() || arrival.step != Step::deliver)
      return;
    if (arrival.netns != event.netns || arrival.tuple.src != event.tuple.dst) return;
    query.journey.failed_call = event;
    absorbed = true;
  });
  return absorbed;
}

void UdpTracker::schedule_check(Query& query, Time time) {
  if (query.check != nullptr) query.check->query = nullptr;
  query.check = &checks_.emplace_back(Check{time + TrackerContext::kGrace, &query});
}

bool UdpTracker::reply_arrived(const Query& query) {
  return query.reply.delivered() || (query.journey.client_netns == 0 && query.reply.just_left(context_.node));
}

bool UdpTracker::is_conclusive(const Query& query) {
  if (!query.reply.empty()) return reply_arrived(query) || query.reply.every_copy_dropped();
  return query.request.every_copy_dropped() || query.journey.rejection.has_value();
}

void UdpTracker::settle(Query& query, Time now, bool cut_short) {
  Journey& journey = query.journey;
  journey.end = now;
  journey.cut_short = cut_short;
  journey.request = std::move(query.request).fate(context_.node);
  if (!query.reply.empty()) {
    const Fate& reply = journey.reply.emplace(std::move(query.reply).fate(context_.node));
    if (reply.end == Fate::End::delivered || (reply.end == Fate::End::left && journey.client_netns == 0)) {
      journey.answered_at = reply.last().time;
    }
  }

  for (const FlowKey& key : query.keys) {
    const auto [begin, end] = by_key_.equal_range(key);
    by_key_.erase(std::find_if(begin, end, [&](const auto& entry) { return entry.second == &query; }));
  }
  for (const PacketId packet : query.packets) by_packet_.erase(packet);
  latest_flight_ = nullptr;
  if (query.check != nullptr) query.check->query = nullptr;
  forwarding_.on_settled(journey);
  context_.settle(journey);
  recycle(query);
}

// Allocating a query's parts afresh would cost as much as following it.
void UdpTracker::recycle(Query& query) {
  if (spare_.size() >= kMostSpare) {
    queries_.erase(query.position);
    return;
  }
  Journey& journey = query.journey;
  query.request.reuse(journey.request ? std::move(journey.request->path) : std::vector<Hop>());
  query.reply.reuse(journey.reply ? std::move(journey.reply->path) : std::vector<Hop>());
  std::destroy_at(&journey);
  std::construct_at(&journey);
  query.keys.clear();
  query.packets.clear();
  query.check = nullptr;
  query.looked_at = false;
  spare_.splice(spare_.begin(), queries_, query.position);
}

void UdpTracker::take_early_looks(Time now) {
  for (auto query = queries_.rbegin(); query != queries_.rend() && !query->looked_at; ++query) {
    query->looked_at = now - query->journey.start >= TrackerContext::kGrace * 2;
    if (query->looked_at && query->reply.empty() && !query->request.delivered())
      context_.take_early_look(query->journey, query->request);
  }
}

void UdpTracker::on_tick(Time now) {
  std::erase_if(unidentified_, [&](const auto& entry) {
    const Hop& last = entry.second.back().hop;
    if (now - last.time < TrackerContext::kGrace) return false;
    unreadable_ = {std::max(unreadable_.first, last.time), unreadable_.second + 1};
    return true;
  });
  while (!checks_.empty() && checks_.front().at <= now) {
    Query* query = checks_.front().query;
    checks_.pop_front();
    if (query == nullptr) continue;
    query->check = nullptr;
    if (is_conclusive(*query)) settle(*query, now, false);
  }
  while (!queries_.empty() && queries_.front().journey.start + context_.timeout <= now) {
    Query& query = queries_.front();
    // A packet that is moving at this very moment has not been lost.
    const Hop& latest = (query.reply.empty() ? query.request : query.reply).latest();
    const Time deadline = query.journey.start + context_.timeout;
    if (now - latest.time < TrackerContext::kGrace && now - deadline < TrackerContext::kGrace * 2) break;
    settle(query, deadline, false);
  }
  take_early_looks(now);
  retries_.forget_old(now);
}

void UdpTracker::show(const OpenJourneys& open) const {
  // They are in the order of their events, which is nearly that of time.
  for (auto query = queries_.rbegin(); query != queries_.rend() && query->journey.start > open.from - 1s;
       ++query) {
    if (!open.include(query->journey)) continue;
    Journey journey = query->journey;
    journey.request = query->request.fate(context_.node);
    open.visit(std::move(journey));
  }
}

void UdpTracker::finish(Time now) {
  while (!queries_.empty()) settle(queries_.front(), now, !is_conclusive(queries_.front()));
  checks_.clear();
}

}  // namespace dnstrace
