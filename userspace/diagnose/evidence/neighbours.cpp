#include "diagnose/evidence/neighbours.h"

#include "base/lists.h"

namespace dnstrace {

const Hop* unresolved_neighbour(const Case& facts) {
  const Fate* fate = facts.last_fate();
  if (facts.outcome != Outcome::dropped || fate == nullptr || fate->filter) return nullptr;
  const Hop* held = fate->find_last(Step::neighbour);
  const auto ends = [](const Hop& hop) { return hop.step == Step::reject || hop.step == Step::drop; };
  if (held == nullptr || !std::all_of(held + 1, &fate->last() + 1, ends)) return nullptr;
  // Once the neighbour answers, a queue or a tc program may still drop it before any hook.
  const Hop& last = fate->last();
  const bool by_neighbour_code = last.drop_kind == DropKind::neighbour_failed ||
                                 (last.drop_kind == DropKind::neighbour_table_full && last.has_reason);
  return &last == held || by_neighbour_code ? held : nullptr;
}

std::optional<FarEnd> arp_proxy(const Case& facts, const Hop& held) {
  const auto link = facts.link_at(held);
  auto far = link && !held.via.is_ipv6() ? facts.node.far_end(held.netns, *link, held.time) : std::nullopt;
  if (!far || far->link.master != 0 || far->link.xdp ||
      !facts.node.find_pod(far->netns, held.tuple.src.address, held.time))
    return std::nullopt;
  const auto links = facts.node.links(far->netns, held.time);
  return any_of(items(links), [&](const Link& each) { return each.owns(held.via); }) ? std::nullopt : far;
}

}  // namespace dnstrace
