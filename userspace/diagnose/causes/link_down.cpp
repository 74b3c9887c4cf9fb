#include <fmt/core.h>
#include <cerrno>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/neighbours.h"
#include "diagnose/evidence/route_choice.h"

namespace dnstrace::causes {
namespace {

Finding blame_link(const Case& facts, NetnsId netns, const Link& link, const std::string& effect) {
  return {
      .explanation = fmt::format("{}: {} {} {}", effect, link.name, facts.place(netns),
                                 link.up ? "has no carrier" : "is down"),
      .confirm = facts.command_in(netns, "ip link show dev " + shell_quote(link.name)),
      .fix = link.up
                 ? "check the device's far end: its peer, its cable or its switch port"
                 : "bring the device up, and restore the routes that went with it; for a pod, recreate it",
      .evidence = {{"link", {{"device", link.name}, {"state", link.up ? "no-carrier" : "down"}}}}};
}

// A veth has no carrier while its far end is down.
Finding blame_either_end(const Case& facts, NetnsId netns, const Link& link, Time time,
                         const std::string& effect) {
  const auto far = link.up ? facts.node.far_end(netns, link, time) : std::nullopt;
  return far && !far->link.up ? blame_link(facts, far->netns, far->link, effect)
                              : blame_link(facts, netns, link, effect);
}

// A device that goes down takes its routes with it, so the packet meets a blackhole, the default route or
// none.
std::optional<Finding> pod_link_down(const Case& facts, NetnsId netns, const Address& destination,
                                     Time time) {
  const auto pod = facts.node.find_pod(netns, destination, time);
  const auto links = facts.node.links(netns, time);
  const Link* veth = pod ? find_link(items(links), pod->host_link) : nullptr;
  if (veth == nullptr || veth->carrier) return std::nullopt;
  return blame_either_end(
      facts, netns, *veth, time,
      fmt::format("{} could not reach the pod at {}", facts.packet_name(), destination.to_string()));
}

std::optional<Finding> way_out_down(const Case& facts, const RoutingFailure& failure) {
  const auto links = facts.node.links(failure.question.netns, failure.question.time);
  const auto is_way_out = [](const Link& link) {
    return link.kind != "loopback" && link.kind != "dummy" && link.kind != "bridge" && !link.is_tunnel() &&
           any_of(link.addresses, [](const Prefix& own) { return !own.address.is_link_local(); });
  };
  // The ptp plugin gives the node's end of each pod's veth a lone address.
  if (any_of(items(links), [&](const Link& link) {
        return link.up && is_way_out(link) &&
               !(link.is_pair() && any_of(link.addresses, [](const Prefix& own) { return own.is_host(); }));
      }))
    return std::nullopt;
  const Link* down = first_of(items(links), [&](const Link& link) { return !link.up && is_way_out(link); });
  if (down == nullptr) return std::nullopt;
  Finding finding = blame_link(facts, failure.question.netns, *down, failure.effect + " for want of a route");
  finding.confidence = Confidence::inferred;
  return finding;
}

std::optional<Finding> find_link_down(const Case& facts) {
  if (!facts.got_no_answer() || facts.journey.acknowledged) return std::nullopt;
  if (const auto failure = routing_failure(facts)) {
    const RouteQuestion& question = failure->question;
    auto finding = pod_link_down(facts, question.netns, question.tuple.dst.address, question.time);
    return finding || (failure->error != ENETUNREACH && failure->error != EADDRNOTAVAIL)
               ? finding
               : way_out_down(facts, *failure);
  }
  const Fate* fate = facts.last_fate();
  if (fate == nullptr || fate->end == Fate::End::delivered || fate->filter) return std::nullopt;
  const std::vector<Passage> passages = passages_of(*fate);
  const Hop& last = fate->last();
  for (const Passage& passage : passages) {
    const Address& destination = passage.last().tuple.dst.address;
    const auto pod = facts.node.find_pod(passage.netns(), destination, passage.first().time);
    if (!pod || pod->netns == last.netns) continue;
    if (auto finding = pod_link_down(facts, passage.netns(), destination, last.time)) return finding;
  }
  // One that left was sent while the link still worked.
  if (fate->end == Fate::End::left) return std::nullopt;
  const Hop* held = unresolved_neighbour(facts);
  const Hop& place = held != nullptr ? *held : last;
  const auto link = place.device.view().empty() ? std::nullopt : facts.link_at(place);
  if (!link || link->carrier ||
      (passages.back().entrance() != nullptr && passages.back().entrance()->ifindex == link->ifindex))
    return std::nullopt;
  return blame_either_end(facts, place.netns, *link, place.time,
                          fmt::format("{} could not be sent on", facts.packet_name()));
}

}  // namespace

Cause link_down() {
  return {.id = "link-down",
          .rank = 500,
          .meaning = "A device on the path is down or has no carrier.",
          .names = "the device",
          .usual_fix = "Bring the device up and restore its routes, or recreate the pod.",
          .test = find_link_down};
}

}  // namespace dnstrace::causes
