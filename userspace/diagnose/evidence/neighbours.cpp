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
  return has_address(items(links), held.via) ? std::nullopt : far;
}

std::optional<FarEnd> holder_on_link(const Case& facts, const Hop& held) {
  auto link = facts.link_at(held);
  if (link && link->kind == "bridge") {
    const auto pod = facts.node.find_pod(held.netns, held.via, held.time);
    const auto port = pod ? facts.link_at({.time = held.time, .netns = held.netns, .ifindex = pod->host_link})
                          : std::nullopt;
    link = port && port->master == link->ifindex ? port : std::nullopt;
  }
  auto far = link ? facts.node.far_end(held.netns, *link, held.time) : std::nullopt;
  if (!far) return std::nullopt;
  if (const auto bridge = facts.bridge_of({.time = held.time, .netns = far->netns}, far->link))
    far->link = *bridge;
  return far->link.owns(held.via) ? far : std::nullopt;
}

// It is the packet's source if that is the device's own. ARP takes it from any device, and falls back on any.
std::optional<Address> asking_address(const Case& facts, const Hop& held) {
  const bool ipv6 = held.via.is_ipv6();
  const Address& source = held.tuple.src.address;
  std::vector<Link> links{facts.link_at(held).value_or(Link())};
  const auto all = ipv6 ? nullptr : facts.node.links(held.netns, held.time);
  links.insert(links.end(), items(all).begin(), items(all).end());
  if (held.tunnel == Tunnel::none && has_address(links, source)) return source;
  for (const Link& link : links) {
    const Prefix* own = first_of(link.addresses, [&](const Prefix& each) {
      return each.address.is_ipv6() == ipv6 &&
             (ipv6 ? each.address.is_link_local() : !each.address.is_loopback());
    });
    if (own != nullptr) return own->address;
  }
  return std::nullopt;
}

}  // namespace dnstrace
