// An exchange in less room.
#pragma once

#include "model/exchange.h"

namespace dnstrace::recording {

// Enough to join it with another node's: where it came in, went out, was delivered and ended.
inline Exchange outline_of(Exchange exchange) {
  std::vector<Hop> kept;
  for (const Hop& hop : exchange.hops) {
    const bool is_edge =
        &hop == exchange.arrival() || &hop == exchange.departure() || &hop == &exchange.hops.back();
    if (is_edge || hop.step == Step::deliver) kept.push_back(hop);
  }
  exchange.hops = std::move(kept);
  exchange.frames = std::vector<Frame>();
  exchange.dns.reply = std::string();
  return exchange;
}

// About how much memory it takes.
inline size_t size_of(const Exchange& exchange) {
  constexpr size_t kForEachItem = 256;
  size_t size = sizeof(Exchange) + exchange.dns.reply.size() + exchange.hops.capacity() * sizeof(Hop) +
                (exchange.places.size() + exchange.changes.size()) * kForEachItem;
  for (const Frame& frame : exchange.frames)
    size += sizeof(Frame) + frame.headers.size() + frame.payload.size();
  if (const auto& finding = exchange.finding)
    size += finding->explanation.size() + finding->confirm.size() + finding->fix.size() +
            finding->evidence.size() * 4 * kForEachItem;
  return size;
}

}  // namespace dnstrace::recording
