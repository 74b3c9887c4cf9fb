#include "correlate/passage.h"

#include "base/lists.h"

namespace dnstrace {

bool Passage::has(Step step) const {
  return any_of(hops, [&](const Hop& hop) { return hop.step == step; });
}

bool Passage::has(Note note) const {
  return any_of(hops, [&](const Hop& hop) { return hop.has(note) && hop.tunnel == Tunnel::none; });
}

const Hop* Passage::exit() const {
  return first_of(hops, [](const Hop& hop) { return is_outbound(hop.step); });
}

const Hop* Passage::entrance() const {
  const Hop* found = nullptr;
  for (const Hop& hop : hops) {
    if (hop.step == Step::send || hop.step == Step::forward || hop.step == Step::transmit) break;
    if (hop.step == Step::receive) found = &hop;
  }
  return found;
}

const Hop* Passage::routing() const {
  return first_of(hops, [&](const Hop& hop) {
    return (hop.step == Step::send || hop.step == Step::forward) && hop.tunnel == Tunnel::none &&
           hop.tuple.dst == last().tuple.dst;
  });
}

std::optional<Address> Passage::gateway() const {
  if (const Hop* routed = routing()) return routed->via;
  const Hop* held = exit();
  if (held == nullptr || held->step != Step::neighbour || held->tunnel != Tunnel::none) return std::nullopt;
  return held->via == held->tuple.dst.address ? Address() : held->via;
}

std::vector<Passage> passages_of(const Fate& fate) {
  std::vector<Passage> passages;
  any_passage(fate, [&](const Passage& passage) {
    passages.push_back(passage);
    return false;
  });
  return passages;
}

Address next_hop_of(const Fate& request, NetnsId node) {
  if (!request.outer.empty()) return request.outer.front().via;
  Address gateway;
  NetnsId routed_in = 0;
  for (const Hop& hop : request.path) {
    if (routed_in != 0 && hop.netns != routed_in) break;
    if (hop.tunnel != Tunnel::none) {
      if (hop.step == Step::send || hop.step == Step::transmit) return hop.via;
    } else if (hop.step == Step::forward || (hop.step == Step::send && hop.netns == node)) {
      routed_in = hop.netns;
      gateway = hop.tuple.dst.address == request.last().tuple.dst.address ? hop.via : Address();
    }
  }
  return gateway;
}

}  // namespace dnstrace
