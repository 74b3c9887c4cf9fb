#include "session/state_listings.h"

#include <fmt/core.h>

#include <utility>

#include "model/names.h"

namespace dnstrace {
namespace {

using Lines = std::vector<std::string>;

// Old parts of a recording are deleted, and their listings with them.
constexpr Duration kRelistAfter = 5min;

std::string describe_link(const Link& link) {
  std::string line =
      fmt::format("{}: {} {} {} mtu {} {}", link.ifindex, link.name, link.kind.empty() ? "device" : link.kind,
                  !link.up       ? "down"
                  : link.carrier ? "up"
                                 : "no-carrier",
                  link.mtu, name_of(link.mac));
  if (link.xdp) line += " xdp " + link.xdp->name;
  // kube-ipvs0 has one for each Service.
  for (size_t i = 0; i < std::min<size_t>(link.addresses.size(), 8); i++)
    line += " " + link.addresses[i].to_string();
  return line;
}

std::map<std::string_view, Lines> list_state(NodeState& node, NetnsId netns, Time since) {
  std::map<std::string_view, Lines> state;
  const auto links = node.links(netns, since);
  add_lines(state["links"], links, describe_link);
  add_lines(state["routes"], node.routes(netns, since), [&](const Route& route) {
    return route.table == kLocalTable ? "" : describe(route, items(links));
  });
  add_lines(state["ip-rules"], node.policy_rules(netns, since),
            [](const PolicyRule& rule) { return (rule.ipv6 ? "IPv6 " : "IPv4 ") + describe(rule); });
  for (const Protocol protocol : {Protocol::udp, Protocol::tcp}) {
    add_lines(state["sockets"], node.listeners(netns, protocol, since), [&](const Listener& each) {
      return fmt::format("{} {} {}", name_of(protocol), each.endpoint.to_string(), each.process);
    });
  }
  return state;
}

}  // namespace

std::vector<StateListing> StateListings::news_for(const Exchange& failure, ConsultedState& node, Time now) {
  std::vector<StateListing> news;
  for (const Place& place : failure.places) {
    for (auto& [what, lines] : node.take(place.netns, now))
      news.push_back({now, place.netns, place.label, what, std::move(lines)});
    const auto known = looked_.find(place.netns);
    if (place.netns == 0 || (known != looked_.end() && now - known->second.last < kBetweenLooks)) continue;
    std::erase_if(looked_, [&](const auto& entry) { return now - entry.second.first > kRelistAfter; });
    Looked& looked = looked_.try_emplace(place.netns, Looked{now}).first->second;
    looked.last = now;
    for (auto& [what, lines] : list_state(node, place.netns, failure.start)) {
      const size_t hash = std::hash<std::string>()(join(lines, "\n"));
      if (std::exchange(looked.hashes[what], hash) != hash)
        news.push_back({now, place.netns, place.label, what, std::move(lines)});
    }
  }
  return news;
}

}  // namespace dnstrace
