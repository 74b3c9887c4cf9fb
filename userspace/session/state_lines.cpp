#include "session/state_lines.h"

#include <fmt/core.h>

#include "model/names.h"

namespace dnstrace {

std::string line_of(const NeighbourTable& table) {
  return fmt::format("{} {} entries, thresholds {} {} {}, {} overflows", table.ipv6 ? "IPv6" : "IPv4",
                     table.entries, table.thresholds[0], table.thresholds[1], table.thresholds[2],
                     table.overflows);
}

std::string line_of(const IpvsService& service) {
  constexpr size_t kMostServers = 16;
  std::string line = fmt::format("{} {} ->", name_of(service.protocol), service.address.to_string());
  for (size_t i = 0; i < std::min(service.servers.size(), kMostServers); i++)
    line += " " + service.servers[i].to_string();
  return service.servers.size() > kMostServers ? line + " and more" : line;
}

std::string line_of(const IpvsFlow& flow) {
  return fmt::format("{} {} {} -> {}, for {}", name_of(flow.protocol), flow.asked.src.to_string(),
                     flow.asked.dst.to_string(), flow.server.to_string(), format_duration(flow.expires));
}

std::string line_of(const Program& program) {
  return fmt::format("{} id {}", program.name, program.id);
}

std::string line_of(const Rule& rule) {
  return fmt::format("{} {} {}", rule.chain, rule.number ? std::to_string(*rule.number) : "policy",
                     rule.comment);
}

std::string line_of(const RuleMatch& match) {
  constexpr auto kActions =
      std::to_array<std::string_view>({"drop", "reject", "dnat", "snat", "queue", "notrack"});
  return fmt::format("{}{} {}by {} {}", match.certain ? "" : "perhaps ",
                     kActions.at(static_cast<size_t>(match.action)),
                     match.translation ? "to " + match.translation->to_string() + " " : "", match.table.name,
                     line_of(match.rule));
}

std::string line_of(const Neighbour& neighbour) {
  return fmt::format("{} dev {} lladdr {}", neighbour.address.to_string(), neighbour.ifindex,
                     neighbour.mac ? name_of(*neighbour.mac) : "none");
}

std::string line_of(const PortVlans& port) {
  std::string line = fmt::format("dev {} pvid {}:", port.ifindex, port.untagged.value_or(0));
  for (const auto& [first, last] : port.ranges)
    line += first == last ? fmt::format(" {}", first) : fmt::format(" {}-{}", first, last);
  return line;
}

std::string line_of(const NetfilterQueue& queue) {
  return fmt::format("{} read by {}, {} waiting, {} overflows", queue.number, queue.process, queue.waiting,
                     queue.overflows);
}

std::string line_of(const WireGuardPeer& peer) {
  std::string line =
      fmt::format("endpoint {}, handshake {}, allowed", peer.endpoint ? peer.endpoint->to_string() : "none",
                  peer.since_handshake ? format_duration(*peer.since_handshake) + " ago" : "never");
  for (const Prefix& prefix : peer.allowed) line += " " + prefix.to_string();
  return line;
}

std::string line_of(const IpsecPolicy& policy) {
  return describe(policy);
}

std::string line_of(const IpsecState& state) {
  return fmt::format("dst {} proto {} reqid {}", state.destination.to_string(), state.protocol, state.reqid);
}

}  // namespace dnstrace
