#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/deciding_rule.h"
#include "diagnose/evidence/neighbours.h"
#include "diagnose/evidence/route_choice.h"

namespace dnstrace::causes {
namespace {

std::vector<NetnsId> holders_of(const Case& facts, NetnsId node, const Address& address, Time time) {
  std::vector<NetnsId> holders;
  if (!address.reaches_others()) return holders;
  for (const Pod& pod : facts.node.pods_with(node, address, time)) holders.push_back(pod.netns);
  if (holders.empty()) return holders;
  const auto links = facts.node.links(node, time);
  if (has_address(items(links), address)) holders.push_back(node);
  return holders;
}

Finding blame_holders(const Case& facts, NetnsId node, const Address& address, NetnsId meant, NetnsId other,
                      const std::string& effect) {
  const auto evidence = [&](NetnsId holder) {
    return Evidence{"holder",
                    {{"address", address.to_string()},
                     {"netns", holder},
                     {"pod", text_or_null(facts.node.pod_in(holder, facts.journey.start))}}};
  };
  return {.confidence = Confidence::inferred,
          .explanation = fmt::format("{} is held both {} and {}: {}", address.to_string(), facts.place(meant),
                                     facts.place(other), effect),
          .confirm = show_routes_to(facts, node, address),
          .fix =
              "delete the pod or sandbox that should not have the address; if the network plugin gave it out "
              "twice, its record of "
              "leases was lost, so recreate the node's other pods too",
          .evidence = {evidence(other), evidence(meant)}};
}

// The request came to a namespace that did not want it, and another with that address has a server on the
// port.
std::optional<Finding> wrong_server(const Case& facts, const Fate& request) {
  const bool refused = facts.dropped() == &request && facts.found_no_socket(request);
  const Hop& last = request.last();
  // A pod that is merely unhealthy knows its own probe's path.
  constexpr int kNotFound = 404;
  if (!refused && (facts.journey.probe.status != kNotFound || request.end != Fate::End::delivered))
    return std::nullopt;
  const Endpoint& target = last.tuple.dst;
  for (const Passage& passage : passages_of(request)) {
    const std::vector<NetnsId> holders = holders_of(facts, passage.netns(), target.address, last.time);
    if (!holds(holders, last.netns)) continue;
    for (const NetnsId holder : holders) {
      const auto listeners =
          holder != last.netns ? facts.node.listeners(holder, facts.journey.protocol, last.time) : nullptr;
      if (any_of(items(listeners), [&](const Listener& each) { return each.endpoint.port == target.port; }))
        return blame_holders(facts, passage.netns(), target.address, holder, last.netns,
                             fmt::format("the first listens on port {}, but {} went to the second",
                                         target.port, facts.exchange_name()));
    }
  }
  return std::nullopt;
}

// What is meant for the client goes to the other holder: its answer, or the reverse-path check.
std::optional<Finding> displaced_client(const Case& facts, const Fate& request) {
  const Journey& journey = facts.journey;
  const Hop& sent = request.path.front();
  if (facts.outcome != Outcome::dropped || sent.step != Step::send) return std::nullopt;
  const bool needed_way_back = journey.reply || unresolved_neighbour(facts) != nullptr ||
                               facts.drop_of(DropKind::reverse_path) != nullptr ||
                               dropping_rule(facts, RuleMeaning::Purpose::reverse_path) != nullptr;
  const auto link = needed_way_back ? facts.link_at(sent) : std::nullopt;
  const auto far = link ? facts.node.far_end(sent.netns, *link, sent.time) : std::nullopt;
  if (!far) return std::nullopt;
  const Address& address = sent.tuple.src.address;
  // A pod that has an address of its own as well was not given this one, and is spoofing it.
  if (any_of(link->addresses, [&](const Prefix& own) {
        return own.address != address && own.address.is_ipv6() == address.is_ipv6() &&
               own.address.reaches_others();
      }))
    return std::nullopt;
  const std::vector<NetnsId> holders = holders_of(facts, far->netns, address, sent.time);
  if (holders.size() < 2 || !holds(holders, sent.netns)) return std::nullopt;
  const NetnsId other = holders.front() != sent.netns ? holders.front() : holders.back();
  const auto back = look_up_route(facts, {far->netns, sent.time, sent.tuple.reversed()});
  const bool went_there = journey.reply && journey.reply->last().netns == other && other != far->netns;
  const bool leads_there =
      other == far->netns || (far->link.master == 0 && back && back->device != far->link.name);
  if (!went_there && !leads_there) return std::nullopt;
  return blame_holders(facts, far->netns, address, sent.netns, other,
                       "the first is the client, but what is sent to that address goes to the second");
}

std::optional<Finding> find_duplicate_address(const Case& facts) {
  if (!facts.journey.request) return std::nullopt;
  auto finding = wrong_server(facts, *facts.journey.request);
  return finding ? finding : displaced_client(facts, *facts.journey.request);
}

}  // namespace

Cause duplicate_address() {
  return {.id = "duplicate-address",
          .rank = 1350,
          .meaning =
              "Two pods of this node, or a pod and the node, hold the same address, and the packet went to "
              "the wrong one.",
          .names = "both holders",
          .usual_fix =
              "Delete the pod or sandbox that should not have the address, and repair the network plugin's "
              "record of leases.",
          .test = find_duplicate_address,
          .keeps_symptom = true};
}

}  // namespace dnstrace::causes
