#include "correlate/details.h"

namespace dnstrace {
namespace {

constexpr size_t kMostBytes = 32 << 20;
constexpr size_t kMostPackets = 1 << 19;
constexpr size_t kMostPerPacket = 128;

}  // namespace

void PacketDetails::forget(PacketId id) {
  if (const auto gone = packets_.extract(id)) size_ -= gone.mapped().size;
}

void PacketDetails::forget_old(Time now) {
  while (!order_.empty() && (now - order_.front().first > memory_ || size_ > kMostBytes ||
                             order_.size() > kMostPackets || !packets_.contains(order_.front().second))) {
    if (now - order_.front().first <= memory_ && packets_.contains(order_.front().second)) evicted_++;
    forget(order_.front().second);
    order_.pop_front();
  }
}

PacketDetails::Packet& PacketDetails::make_room(PacketId id, Time time, size_t size) {
  const auto [entry, added] = packets_.try_emplace(id);
  if (added) order_.emplace_back(time, id);
  size += added ? sizeof(Packet) : 0;
  entry->second.size += size;
  size_ += size;
  return entry->second;
}

const PacketDetails::Packet* PacketDetails::find(PacketId id) const {
  const auto found = packets_.find(id);
  return found == packets_.end() ? nullptr : &found->second;
}

void PacketDetails::add(const DetailEvent& event) {
  const Packet* known = find(event.packet);
  if (known != nullptr && known->frames.size() + known->hops.size() >= kMostPerPacket) return;
  Packet& packet =
      make_room(event.packet, event.time,
                sizeof(Hop) + event.headers.size() + event.stack.size() * sizeof(std::string_view));
  if (event.at_hook != nullptr) packet.hops.push_back(*event.at_hook);
  if (!event.stack.empty()) packet.stack = event.stack;
  if (event.headers.empty()) return;
  packet.frames.emplace_back(
      event.time, Frame{0, event.ethernet, event.payload_size, {event.headers.begin(), event.headers.end()}});
}

void PacketDetails::add_payload(const PacketEvent& event) {
  make_room(event.packet, event.hop.time, event.payload.size())
      .payload.assign(event.payload.begin(), event.payload.end());
}

void PacketDetails::add_hops_to(Exchange& exchange) const {
  std::vector<Hop>& hops = exchange.hops;
  std::vector<PacketId> done;
  for (size_t i = 0; i < hops.size(); i++) {
    const Packet* packet = find(hops[i].packet);
    if (packet == nullptr || packet->hops.empty() || holds(done, hops[i].packet)) continue;
    done.push_back(hops[i].packet);
    for (Hop extra : packet->hops) {
      // After the packet's latest hop before it, if it was in view by then.
      const auto before = std::find_if(hops.rbegin(), hops.rend(), [&](const Hop& hop) {
        return hop.packet == extra.packet && hop.time <= extra.time;
      });
      if (before == hops.rend()) continue;
      extra.leg = before->leg;
      if (extra.netns == 0) extra.netns = before->netns;
      if (exchange.place_of(extra) != nullptr) hops.insert(before.base(), extra);
    }
  }
}

void PacketDetails::add_to(Exchange& exchange) const {
  add_hops_to(exchange);
  for (uint32_t i = 0; i < exchange.hops.size(); i++) {
    const Hop& hop = exchange.hops[i];
    const Packet* packet = find(hop.packet);
    if (packet == nullptr) continue;
    if (hop.step == Step::drop) exchange.stack = packet->stack;
    const auto* seen = first_of(packet->frames, [&](const auto& each) { return each.first == hop.time; });
    if (seen == nullptr) continue;
    Frame& frame = exchange.frames.emplace_back(seen->second);
    frame.hop = i;
    frame.payload = packet->payload.substr(0, frame.payload_size);
  }
}

void PacketDetails::move_to(Exchange& exchange) {
  add_to(exchange);
  if (exchange.protocol != Protocol::udp) return;
  for (const Hop& hop : exchange.hops) forget(hop.packet);
}

}  // namespace dnstrace
