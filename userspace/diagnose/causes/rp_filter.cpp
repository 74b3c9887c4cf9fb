#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/deciding_rule.h"
#include "diagnose/evidence/neighbours.h"
#include "diagnose/evidence/route_choice.h"

namespace dnstrace::causes {
namespace {

std::string describe_way_back(const Hop& drop, const std::optional<RouteChoice>& back) {
  if (drop.tunnel != Tunnel::none) return "the way back to the tunnel's far end is another";
  const std::string source = drop.tuple.src.address.to_string();
  return back ? fmt::format("the way back to {} is \"{}\"", source, back->words)
              : "there is no way back to " + source;
}

// Some network plugins, firewalld and NixOS make the check with a rule.
Finding blame_reverse_path_rule(const Case& facts, const DecidingRule& check) {
  const Hop& drop = facts.dropped()->last();
  const auto back = look_up_route(facts, {drop.netns, drop.time, drop.tuple.reversed()});
  Finding finding =
      check.finding(facts,
                    fmt::format("{} failed the reverse-path check {}, as {}: {}", facts.packet_name(),
                                facts.place(drop), describe_way_back(drop, back), check.account(facts)),
                    "make routing symmetric, or have the firewall that wrote that rule check loosely");
  finding.evidence.push_back({"link", {{"device", std::string(drop.device.view())}}});
  if (back) finding.evidence.push_back(back->evidence());
  return finding;
}

// An ARP request is checked like a packet from the address that asks.
std::optional<Finding> blame_check_of_arp(const Case& facts, const Hop& held) {
  const auto holder = held.via.is_ipv6() ? std::nullopt : holder_on_link(facts, held);
  const auto asker = holder ? asking_address(facts, held) : std::nullopt;
  if (!asker || !facts.node.routes(holder->netns, held.time)) return std::nullopt;
  const auto [path, value] = larger_sysctl(facts, holder->netns, holder->link.name, "rp_filter", held.time);
  const auto back = look_up_route(facts, {holder->netns, held.time, {{held.via}, {*asker}}});
  if (value.value_or(0) == 0 || (back && (back->device == holder->link.name || value != 1)))
    return std::nullopt;
  Finding finding{
      .confidence = Confidence::inferred,
      .explanation = fmt::format("{} was never sent: the ARP request for {} fails the reverse-path check at "
                                 "{} {}, as {}, and {} is {}",
                                 facts.packet_name(), held.via.to_string(), holder->link.name,
                                 facts.place(holder->netns), describe_way_back({.tuple = {{*asker}}}, back),
                                 sysctl_name(path), *value),
      .confirm = show_routes_to(facts, holder->netns, *asker),
      .fix = fmt::format("add a route to {} through {} {}", asker->to_string(), holder->link.name,
                         facts.place(holder->netns)),
      .evidence = {sysctl_evidence(path, value), {"link", {{"device", holder->link.name}}}},
      .symptom = "neighbour-failed"};
  if (back) finding.evidence.push_back(back->evidence());
  return finding;
}

std::optional<Finding> find_rp_filter(const Case& facts) {
  if (const Hop* held = facts.visibility.traced ? unresolved_neighbour(facts) : nullptr)
    return blame_check_of_arp(facts, *held);
  if (const DecidingRule* check = dropping_rule(facts, RuleMeaning::Purpose::reverse_path))
    return blame_reverse_path_rule(facts, *check);
  const Hop* drop = facts.drop_of(DropKind::reverse_path);
  if (drop == nullptr || (!drop->has_reason && drop->tunnel != Tunnel::none)) return std::nullopt;
  const std::string device(drop->device.view());
  const auto [path, value] = larger_sysctl(facts, drop->netns, device, "rp_filter", drop->time);
  const bool wrapped = drop->tunnel != Tunnel::none;
  const auto back =
      wrapped ? std::nullopt : look_up_route(facts, {drop->netns, drop->time, drop->tuple.reversed()});
  if (!drop->has_reason && (value.value_or(0) == 0 || (back && (back->device == device || value != 1))))
    return std::nullopt;

  Finding finding{
      .confidence = confidence_in(*drop),
      .explanation = fmt::format("{} failed the reverse-path check {}: {}, and {} is {}", facts.packet_name(),
                                 facts.place(*drop), describe_way_back(*drop, back), sysctl_name(path),
                                 value ? std::to_string(*value) : "on"),
      .confirm = facts.command_in(drop->netns,
                                  "sysctl net.ipv4.conf.all.rp_filter " +
                                      shell_quote(sysctl_name("net/ipv4/conf/" + device + "/rp_filter"))),
      .fix = fmt::format("make routing symmetric, or set {}=0; systemd turns it on for new devices",
                         sysctl_name(path)),
      .evidence = {sysctl_evidence(path, value), {"link", {{"device", device}}}}};
  if (back) finding.evidence.push_back(back->evidence());
  if (unrouted_sender(facts))
    finding.fix = "the pod has lost its route: recreate it, and find what removed the route";
  return finding;
}

}  // namespace

Cause rp_filter() {
  return {
      .id = "rp-filter",
      .rank = 1900,
      .meaning =
          "The reverse-path check dropped the packet, because the way back to its source is another device.",
      .names = "the device, the way back, and the sysctl or rule",
      .usual_fix = "Make routing symmetric, or relax rp_filter on that device.",
      .test = find_rp_filter,
      .judges_untraced = true};
}

}  // namespace dnstrace::causes
