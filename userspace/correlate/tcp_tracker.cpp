#include "correlate/tcp_tracker.h"

#include <algorithm>

namespace dnstrace {
namespace {

constexpr size_t kMostKeysOfConnection = 16;

}  // namespace

std::optional<TcpTracker::Position> TcpTracker::find(const FlowKey& key) {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? std::nullopt : std::optional(found->second);
}

TcpTracker::Position TcpTracker::open(TcpConnection::Use use, const FlowKey& key, NetnsId client_netns,
                                      Process process, Time time) {
  if (entries_.size() >= kMostConnections) evict_oldest(time);
  const auto entry =
      entries_.insert(entries_.end(), {{context_, use, key.tuple, client_netns, process, time}, {}});
  add_key(entry, key);
  return entry;
}

// A tuple belongs to the connection that used it last.
void TcpTracker::add_key(Position entry, const FlowKey& key) {
  std::vector<FlowKey>& keys = entry->keys;
  if (keys.size() >= kMostKeysOfConnection || std::find(keys.begin(), keys.end(), key) != keys.end()) return;
  keys.push_back(key);
  by_key_[key] = entry;
}

void TcpTracker::release_packets(Position entry, bool all) {
  for (const PacketId packet : entry->connection.take_released_packets(all)) by_packet_.erase(packet);
}

void TcpTracker::weigh(Position entry) {
  weight_ -= entry->weight;
  entry->weight = entry->connection.weight();
  weight_ += entry->weight;
}

void TcpTracker::evict_oldest(Time now) {
  evicted_ += entries_.front().connection.open_exchanges();
  remove(entries_.begin(), now);
}

void TcpTracker::remove(Position entry, Time now) {
  entry->connection.on_tick(now, true);
  release_packets(entry, true);
  for (const FlowKey& key : entry->keys) {
    if (find(key) == entry) by_key_.erase(key);
  }
  weight_ -= entry->weight;
  entries_.erase(entry);
}

void TcpTracker::on_connect(const SocketEvent& event, TcpConnection::Use use) {
  open(use, FlowKey::of(event.tuple, Leg::request, event.netns), event.netns, event.process, event.time);
}

void TcpTracker::on_close(const SocketEvent& event) {
  if (const auto entry = find(FlowKey::of(event.tuple, Leg::request, event.netns))) {
    (*entry)->connection.on_client_close(event.time);
  }
}

// A bridge that floods a frame sends its copies first, so they show its translation before the original does.
// On standby, the original may not have been seen since it was sent.
std::optional<TcpTracker::Position> TcpTracker::original_of_copy(const PacketEvent& syn) {
  constexpr size_t kMostRecent = 16;
  const bool is_at_end = ends_path(syn.hop.step);
  if (!is_at_end && !is_outbound(syn.hop.step)) return std::nullopt;
  const bool is_way_unseen = is_at_end || context_.was_on_standby(syn.hop.time - kGrace, syn.hop.time);
  auto entry = entries_.end();
  for (size_t visited = 0; entry != entries_.begin() && visited < kMostRecent; visited++) {
    const auto& latest = (--entry)->latest_syn;
    if ((is_way_unseen && latest == std::pair(NetnsId{0}, syn.tcp.seq)) ||
        (syn.hop.step != Step::deliver && latest == std::pair(syn.hop.netns, syn.tcp.seq)))
      return entry;
  }
  return std::nullopt;
}

std::optional<TcpTracker::Position> TcpTracker::find_or_open(const PacketEvent& event, bool to_probe_target) {
  if (const auto known = by_packet_.find(event.packet); known != by_packet_.end()) return known->second;
  const Hop& hop = event.hop;
  const FlowKey key = FlowKey::of(hop);
  const std::optional<Position> entry = find(key);
  if (!event.first_sight || hop.leg != Leg::request) return entry;
  // A sandbox answers past every hook that stays on standby.
  if (hop.handover == Handover::user_space_stack && context_.was_on_standby(hop.time, hop.time)) return entry;
  if (is_refusal(hop.step)) {
    if (!event.tcp.syn() || !context_.was_on_standby(hop.time, hop.time)) return entry;
    if (!begins_on_standby(event)) return entry ? entry : original_of_copy(event);
  }

  const bool opens = event.tcp.syn() && (!entry || (*entry)->connection.is_replaced_by(event));
  if (const auto original = opens ? original_of_copy(event) : std::nullopt) return original;
  // A DNS connection may be older than the trace.
  const bool joins = !entry && event.payload_size > 0;
  if (opens && to_probe_target) return open(TcpConnection::Use::probe, key, sender_netns(hop), {}, hop.time);
  if (event.kind == Kind::dns && (opens || joins)) {
    return open(TcpConnection::Use::dns, key, sender_netns(hop), {}, hop.time);
  }
  return opens ? std::nullopt : entry;
}

void TcpTracker::on_packet(const PacketEvent& event, bool to_probe_target) {
  const std::optional<Position> found = find_or_open(event, to_probe_target);
  if (!found) return;
  const auto entry = *found;
  entries_.splice(entries_.end(), entries_, entry);
  if (event.tcp.syn() && (event.hop.step == Step::receive || event.hop.step == Step::send))
    entry->latest_syn = {event.hop.step == Step::receive ? event.hop.netns : 0, event.tcp.seq};
  // Between DNAT and SNAT it may have another connection's tuple, which is why SNAT then changes it.
  const FlowKey key = FlowKey::of(event.hop);
  if (event.hop.leg == Leg::request && (event.hop.step != Step::forward || !by_key_.contains(key)))
    add_key(entry, key);
  if (entry->connection.on_packet(event) && event.first_sight) by_packet_[event.packet] = entry;
  release_packets(entry, false);
  weigh(entry);
  while (weight_ > kMostWeight) evict_oldest(event.hop.time);
}

void TcpTracker::on_icmp(const IcmpEvent& event) {
  if (const auto entry = find(FlowKey::of(event.hop))) (*entry)->connection.on_icmp(event);
}

void TcpTracker::on_filter(const FilterEvent& event) {
  const auto known = by_packet_.find(event.packet);
  if (known != by_packet_.end()) known->second->connection.on_filter(event);
}

void TcpTracker::on_tick(Time now) {
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    entry->connection.on_tick(now, false);
    release_packets(entry, false);
    weigh(entry);
    if (entry->connection.is_over(now)) remove(entry, now);
  }
}

void TcpTracker::finish(Time now) {
  while (!entries_.empty()) remove(entries_.begin(), now);
}

bool TcpTracker::has_overdue(Time time) const {
  return any_of(entries_, [&](const Entry& entry) { return entry.connection.is_overdue(time); });
}

bool TcpTracker::has_pending_before(Time time) const {
  return std::any_of(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return entry.connection.pending_since().value_or(time) < time;
  });
}

}  // namespace dnstrace
