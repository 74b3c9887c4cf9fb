#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/neighbours.h"
#include "diagnose/evidence/route_choice.h"

namespace dnstrace::causes {
namespace {

void explain_proxy_arp(const Case& facts, const Hop& held, const FarEnd& proxy, Finding& finding) {
  const std::string gateway = held.via.to_string();
  const std::string path = fmt::format("net/ipv4/conf/{}/proxy_arp", proxy.link.name);
  const auto route =
      look_up_route(facts, {proxy.netns, held.time, {held.tuple.src, {held.via}}, 0, proxy.link.name});
  if (facts.node.sysctl(proxy.netns, path, held.time) == 0 &&
      facts.node.sysctl(proxy.netns, "net/ipv4/conf/all/proxy_arp", held.time) == 0) {
    finding.explanation += fmt::format("; only proxy ARP can answer for that address, and {} is 0 {}",
                                       sysctl_name(path), facts.place(proxy.netns));
    finding.confirm = facts.command_in(proxy.netns, "sysctl " + shell_quote(sysctl_name(path)));
    finding.fix = fmt::format("set {}=1, and find what cleared it", sysctl_name(path));
    finding.evidence.push_back(sysctl_evidence(path, 0));
  } else if (facts.node.routes(proxy.netns, held.time) && (!route || route->type() != Route::Type::unicast)) {
    finding.explanation += fmt::format(
        "; proxy ARP answers only for an address that the node has a route to, and there is no route to {} "
        "{}",
        gateway, facts.place(proxy.netns));
    finding.confirm = show_routes_to(facts, proxy.netns, held.via);
    finding.fix = fmt::format("give the node a default route, or one that covers {}", gateway);
  }
}

void explain_arp_ignore(const Case& facts, const Hop& held, const FarEnd& holder, Finding& finding) {
  constexpr int64_t kOnlyOwnSubnet = 2;
  constexpr int64_t kNever = 8;
  const auto [path, value] = larger_sysctl(facts, holder.netns, holder.link.name, "arp_ignore", held.time);
  const auto asker = asking_address(facts, held);
  const bool is_outsider =
      value == kOnlyOwnSubnet && asker && !any_of(holder.link.addresses, [&](const Prefix& own) {
        return own.address == held.via && own.contains(*asker);
      });
  if (!is_outsider && value != kNever) return;
  finding.explanation += fmt::format("; {} is {} {}, so ARP{} is ignored there", sysctl_name(path), *value,
                                     facts.place(holder.netns), is_outsider ? " from another subnet" : "");
  finding.confirm = facts.command_in(holder.netns, "sysctl " + shell_quote(sysctl_name(path)));
  finding.fix =
      fmt::format("set {}=0 there, and on the node, from which new pods inherit it", sysctl_name(path));
  finding.evidence.push_back(sysctl_evidence(path, value));
}

std::optional<Finding> find_neighbour_failed(const Case& facts) {
  const Hop* held = unresolved_neighbour(facts);
  if (held == nullptr) return std::nullopt;
  const std::string next_hop = held->via.to_string();
  const std::string device(held->device.view());
  Finding finding{
      .confidence = facts.dropped() != nullptr ? Confidence::observed : Confidence::inferred,
      .explanation = fmt::format("{} for {} was never sent: {} did not answer {} {}", facts.packet_name(),
                                 held->tuple.dst.to_string(), next_hop,
                                 held->via.is_ipv6() ? "neighbour discovery" : "ARP", facts.place(*held)),
      .confirm = facts.command_in(held->netns, "ip neigh show " + next_hop),
      .fix = fmt::format("check that {} is up and on this link; if it is elsewhere, correct the route; if it "
                         "is gone, remove its pods from the Service",
                         next_hop),
      .evidence = {{"neighbour", {{"address", next_hop}, {"device", device}}}}};
  // A stray bridge whose subnet overlaps the pods' looks the same, and only the route shows it.
  const auto route = held->via == held->tuple.dst.address
                         ? route_taken(facts, passages_of(*facts.last_fate()).back())
                         : std::nullopt;
  if (route) finding.explanation += fmt::format(" (route \"{}\")", route->words);
  const auto link = facts.link_at(*held);
  const auto far = link ? facts.node.far_end(held->netns, *link, held->time) : std::nullopt;
  if (far && far->link.xdp) {
    finding.explanation +=
        fmt::format("; the request goes to XDP program {} on {}", far->link.xdp->name, far->link.name);
    const auto links = facts.node.links(far->netns, held->time);
    add_advice(facts, {Trouble::Kind::no_neighbour_answer, items(links), &far->link, held}, finding);
  } else if (const auto proxy = arp_proxy(facts, *held)) {
    explain_proxy_arp(facts, *held, *proxy, finding);
  } else if (const auto holder = held->via.is_ipv6() ? std::nullopt : holder_on_link(facts, *held)) {
    explain_arp_ignore(facts, *held, *holder, finding);
  }
  return finding;
}

}  // namespace

Cause neighbour_failed() {
  return {
      .id = "neighbour-failed",
      .rank = 2300,
      .meaning = "The next hop did not answer ARP or neighbour discovery.",
      .names = "the next hop and the device; for proxy ARP and arp_ignore, why it did not answer",
      .usual_fix = "Check the next hop. For proxy ARP, give the node a default route and restore proxy_arp.",
      .test = find_neighbour_failed,
      .culprit = Culprit::next_hop};
}

}  // namespace dnstrace::causes
