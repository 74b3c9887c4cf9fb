#include "model/network.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/lists.h"
#include "model/tunnel.h"

namespace dnstrace {

bool Link::is_tunnel() const {
  return holds(kTunnelDevices, kind);
}

bool Link::owns(const Address& address) const {
  return std::any_of(addresses.begin(), addresses.end(),
                     [&](const Prefix& own) { return own.address == address; });
}

bool Link::is_on_link(const Address& address) const {
  return std::any_of(addresses.begin(), addresses.end(),
                     [&](const Prefix& own) { return own.contains(address); });
}

bool has_address(const std::vector<Link>& links, const Address& address) {
  return any_of(links, [&](const Link& link) { return link.owns(address); });
}

const Link* find_link(const std::vector<Link>& links, uint32_t ifindex) {
  const auto link =
      std::find_if(links.begin(), links.end(), [&](const Link& each) { return each.ifindex == ifindex; });
  return link == links.end() ? nullptr : &*link;
}

const Link* find_link(const std::vector<Link>& links, std::string_view name) {
  const auto link =
      std::find_if(links.begin(), links.end(), [&](const Link& each) { return each.name == name; });
  return link == links.end() ? nullptr : &*link;
}

std::vector<const Route*> covering_routes(const std::vector<Route>& routes, uint32_t table,
                                          const Address& address) {
  std::vector<const Route*> covering;
  for (const Route& route : routes) {
    if (route.table == table && route.prefix.contains(address)) covering.push_back(&route);
  }
  std::stable_sort(covering.begin(), covering.end(), [](const Route* left, const Route* right) {
    return std::pair(-left->prefix.length, left->metric) < std::pair(-right->prefix.length, right->metric);
  });
  return covering;
}

std::string table_name(uint32_t table) {
  if (table == kLocalTable) return "local";
  return table == kMainTable ? "main" : std::to_string(table);
}

std::string route_protocol_name(uint8_t protocol) {
  constexpr auto kNames = std::to_array<std::pair<uint8_t, std::string_view>>({{2, "kernel"},
                                                                               {3, "boot"},
                                                                               {4, "static"},
                                                                               {9, "ra"},
                                                                               {11, "zebra"},
                                                                               {12, "bird"},
                                                                               {16, "dhcp"},
                                                                               {186, "bgp"}});
  for (const auto& [number, name] : kNames) {
    if (number == protocol) return std::string(name);
  }
  return std::to_string(protocol);
}

std::string_view name_of(Route::Type type) {
  constexpr std::array<std::string_view, 6> kNames{"unicast",  "blackhole", "unreachable",
                                                   "prohibit", "throw",     "other"};
  return kNames[static_cast<size_t>(type)];
}

std::string describe(const Route& route, const std::vector<Link>& links) {
  std::string words = route.prefix.length == 0 ? "default" : route.prefix.to_string();
  if (route.type != Route::Type::unicast) return fmt::format("{} {}", name_of(route.type), words);
  for (const Route::NextHop& hop : route.next_hops) {
    if (!hop.gateway.is_unspecified()) words += " via " + hop.gateway.to_string();
    if (const Link* link = find_link(links, hop.device)) words += " dev " + link->name;
  }
  return words;
}

std::string describe(const PolicyRule& rule) {
  std::string words = fmt::format("{}: {}from {}", rule.priority, rule.inverted ? "not " : "",
                                  rule.src ? rule.src->to_string() : "all");
  if (rule.dst) words += " to " + rule.dst->to_string();
  if (rule.mark_mask != 0) words += fmt::format(" fwmark {:#x}/{:#x}", rule.mark, rule.mark_mask);
  if (!rule.in_device.empty()) words += " iif " + rule.in_device;
  if (rule.protocol != 0) words += fmt::format(" ipproto {}", rule.protocol);
  for (const auto& [name, ports] : {std::pair{"sport", rule.src_ports}, {"dport", rule.dst_ports}}) {
    if (ports.first == 0) continue;
    words += fmt::format(" {} {}", name, ports.first);
    if (ports.second != ports.first) words += fmt::format("-{}", ports.second);
  }
  // A VRF's rule has no table of its own.
  if (rule.action == Route::Type::unicast)
    return words + " lookup " + (rule.table == 0 ? "[l3mdev-table]" : table_name(rule.table));
  return fmt::format("{} {}", words, name_of(rule.action));
}

}  // namespace dnstrace
