#include "correlate/unreadable.h"

namespace dnstrace {
namespace {

constexpr size_t kMostHeldHops = 64;
constexpr size_t kMostFlows = 32768;

}  // namespace

[[gnu::noinline]] void UnreadDatagrams::hold(const PacketEvent& event) {
  if (!event.first_sight && !held_.contains(event.packet)) return;
  std::vector<PacketEvent>& sightings = held_[event.packet];
  if (sightings.size() < kMostHeldHops) sightings.emplace_back(event).payload = {};
}

std::vector<PacketEvent> UnreadDatagrams::take(PacketId packet) {
  auto entry = held_.extract(packet);
  return entry ? std::move(entry.mapped()) : std::vector<PacketEvent>();
}

void UnreadDatagrams::on_tick(Time now, Duration memory) {
  std::erase_if(held_, [&](const auto& entry) {
    const Time last = entry.second.back().hop.time;
    if (now - last < kGrace) return false;
    latest_ = std::max(latest_, last);
    count_++;
    if (flows_.size() >= kMostFlows) {
      overflowed_at_ = latest_;
    } else {
      flows_[FlowKey::of(entry.second.front().hop)] = last;
    }
    return true;
  });
  if (now - swept_at_ < 1s) return;
  swept_at_ = now;
  std::erase_if(flows_, [&](const auto& entry) { return now - entry.second > memory; });
}

bool UnreadDatagrams::may_hide_answer(const std::vector<FlowKey>& keys, Time start) const {
  if (latest_ < start) return false;
  return overflowed_at_ >= start || any_of(keys, [&](const FlowKey& key) {
           const auto found = flows_.find({key.tuple, key.scope});
           return found != flows_.end() && found->second >= start;
         });
}

}  // namespace dnstrace
