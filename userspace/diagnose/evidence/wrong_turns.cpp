#include "diagnose/evidence/wrong_turns.h"

#include "base/lists.h"

namespace dnstrace {
namespace {

bool reached_its_node(const Case& facts, const Passage& passage) {
  const Address& destination = passage.last().tuple.dst.address;
  const auto links = facts.node.links(passage.netns(), passage.first().time);
  return has_address(items(links), destination) ||
         facts.node.find_pod(passage.netns(), destination, passage.first().time);
}

bool destination_spoke(const Case& facts) {
  const Journey& journey = facts.journey;
  const auto& rejection = journey.rejection;
  return journey.acknowledged || journey.reset ||
         (rejection && (rejection->sender == facts.backend().address ||
                        (rejection->icmp && rejection->icmp->is_port_unreachable())));
}

}  // namespace

std::vector<RoutedExit> suspect_exits(const Case& facts, const Fate& fate, bool same_source) {
  std::vector<RoutedExit> exits;
  if (!facts.got_no_answer() || destination_spoke(facts)) return exits;
  for (const Passage& passage : passages_of(fate)) {
    // It arrived, so the routes before were right.
    if (&fate == facts.last_fate() && !facts.journey.failed_call && reached_its_node(facts, passage))
      exits.clear();
    const Hop* exit = passage.exit();
    if (exit == nullptr || facts.knowledge.history.same_way_answered(passage, same_source)) continue;
    if (auto route = route_taken(facts, passage)) exits.push_back({passage, *exit, std::move(*route)});
  }
  return exits;
}

bool looks_like_pod(const Case& facts, const RoutedExit& way, const Address& address) {
  const std::vector<Prefix>& given = facts.settings.pod_prefixes;
  if (any_of(given, [&](const Prefix& prefix) { return prefix.address.is_ipv6() == address.is_ipv6(); })) {
    return any_of(given, [&](const Prefix& prefix) { return prefix.contains(address); });
  }
  unsigned nearest = 0;
  for (const Address& pod : facts.node.pod_addresses(way.exit.netns, way.exit.time))
    nearest = std::max(nearest, pod.shared_bits(address));
  // Pools are mostly a /16, and kops's is a /11. A Service's backend is a pod unless something says
  // otherwise.
  const unsigned enough = address.is_ipv6() ? 32 : facts.translated() ? 8 : 16;
  unsigned nearest_to_node = way.route.gateway.shared_bits(address);
  for (const Prefix& own : facts.link_at(way.exit).value_or(Link()).addresses)
    nearest_to_node = std::max(nearest_to_node, own.address.shared_bits(address));
  return nearest >= enough && nearest > nearest_to_node;
}

bool asks_outside_resolver(const Case& facts, const RoutedExit& way) {
  const Journey& journey = facts.journey;
  const Endpoint& target = journey.asked.dst;
  if (journey.kind != Kind::dns || journey.client_netns == 0 || is_dns_backend(facts, way.exit.netns, target))
    return false;
  const auto listeners = facts.node.listeners(journey.client_netns, Protocol::udp, journey.start);
  return facts.node.resolver_role(journey.client_netns, journey.process.pid, target.address).of_node ||
         any_of(items(listeners), [&](const Listener& listener) {
           return listener.endpoint.port == target.port &&
                  (journey.process.pid == 0 || listener.pid == 0 || listener.is_owned_by(journey.process));
         });
}

bool is_dns_backend(const Case& facts, NetnsId node, const Endpoint& endpoint) {
  return facts.knowledge.history.was_backend(endpoint.address) ||
         any_of(facts.knowledge.services.on_port(node, endpoint.address.is_ipv6(), endpoint.port,
                                                 facts.journey.start - 5s),
                [&](const auto& entry) { return holds(entry.second->backends, endpoint); });
}

}  // namespace dnstrace
