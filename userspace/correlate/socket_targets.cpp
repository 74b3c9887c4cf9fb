#include "correlate/socket_targets.h"

#include <algorithm>

namespace dnstrace {
namespace {

constexpr size_t kMostAims = 256;
constexpr size_t kMostUses = 32768;
// From the start of a system call to what comes of it.
constexpr Duration kLongestCall = 1s;

}  // namespace

void SocketTargets::remember(const SocketEvent& event, const Use& use) {
  if (order_.size() == kMostUses) {
    uses_.erase(order_.front());
    order_.pop_front();
  }
  uses_[order_.emplace_back(event.netns, event.protocol, event.tuple.src.port, event.time)] = use;
}

void SocketTargets::add(const SocketEvent& event) {
  if (event.action == SocketEvent::Action::aim) {
    if (aims_.size() == kMostAims) aims_.pop_front();
    aims_.push_back(event);
    // A socket that connects may have no port yet.
    if (event.tuple.src.port != 0) remember(event, {.target = event.tuple.dst, .pid = event.process.pid});
    return;
  }
  if (aims_.empty()) return;
  const SocketEvent* aim = aim_of(event);
  remember(event, {aim != nullptr ? aim->tuple.dst : event.tuple.dst, event.tuple.dst});
  // The next socket may well get the same place in memory.
  std::erase_if(aims_, [&](const SocketEvent& each) { return each.socket == event.socket; });
}

const SocketEvent* SocketTargets::aim_of(const SocketEvent& event) const {
  const auto aim = std::find_if(aims_.rbegin(), aims_.rend(), [&](const SocketEvent& each) {
    return each.socket == event.socket && each.process.pid == event.process.pid &&
           event.time - each.time < kLongestCall;
  });
  return aim != aims_.rend() ? &*aim : nullptr;
}

std::optional<Endpoint> SocketTargets::look_up(const Journey& journey) const {
  const uint16_t own_port = journey.asked.src.port;
  const auto after = uses_.upper_bound({journey.client_netns, journey.protocol, own_port, journey.start});
  if (after == uses_.begin() || !journey.request) return std::nullopt;
  const auto& [key, use] = *std::prev(after);
  const auto& [netns, protocol, port, time] = key;
  if (netns != journey.client_netns || protocol != journey.protocol || port != own_port) return std::nullopt;
  const bool applies = use.connected_to
                           ? use.connected_to == journey.asked.dst
                           : use.pid == journey.process.pid && journey.start - time < kLongestCall;
  // The kernel itself takes an unspecified address for the loopback one.
  if (!applies || use.target == journey.asked.dst || use.target.address.is_unspecified()) return std::nullopt;
  return use.target;
}

}  // namespace dnstrace
