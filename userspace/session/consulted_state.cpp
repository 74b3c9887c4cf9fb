#include "session/consulted_state.h"

#include <fmt/core.h>

#include <utility>

#include "model/names.h"
#include "session/state_lines.h"
#include "session/state_listings.h"

namespace dnstrace {
namespace {

constexpr size_t kMostAnswers = 1024;
constexpr Duration kMemory = 1min;

std::string question_of(const RuleQuery& query) {
  constexpr auto kHooks =
      std::to_array<std::string_view>({"prerouting", "input", "forward", "output", "postrouting"});
  return fmt::format("{} {} {} to {}{}: ", query.nat ? "nat" : "filter",
                     query.chain.empty() ? kHooks.at(static_cast<size_t>(query.hook)) : query.chain,
                     query.protocol ? name_of(*query.protocol) : "any",
                     query.dst ? query.dst->to_string() : "anywhere",
                     query.dst_port ? fmt::format(" port {}", *query.dst_port) : "");
}

template <typename Item>
Snapshot<Item> copy_of(const std::vector<Item>& list) {
  return std::make_shared<const std::vector<Item>>(list);
}

}  // namespace

void ConsultedState::note(NetnsId netns, std::string_view topic, std::string question,
                          std::function<void(Lines&)> describe) {
  const Time time = monotonic_now();
  if (answers_.size() >= kMostAnswers) {
    std::erase_if(answers_, [&](const auto& entry) {
      return !entry.second.describe || time - entry.second.asked_at > kMemory;
    });
    if (answers_.size() >= kMostAnswers / 2) answers_.clear();
  }
  Answer& answer = answers_[{netns, topic, std::move(question)}];
  answer.asked_at = time;
  answer.describe = std::move(describe);
}

template <typename Item>
Snapshot<Item> ConsultedState::note_list(NetnsId netns, std::string_view topic, const std::string& question,
                                         Snapshot<Item> list) {
  note(netns, topic, question, [question, list](Lines& lines) {
    add_lines(lines, list, [&](const Item& item) { return question + line_of(item); });
    if (list && list->empty()) lines.push_back(question + "none");
  });
  return list;
}

std::optional<int64_t> ConsultedState::note_number(NetnsId netns, std::string_view topic,
                                                   const std::string& name, std::optional<int64_t> value) {
  note(netns, topic, name, [name, value](Lines& lines) {
    lines.push_back(name + (value ? fmt::format(" = {}", *value) : " could not be read"));
  });
  return value;
}

std::map<std::string_view, ConsultedState::Lines> ConsultedState::take(NetnsId netns, Time now) {
  std::map<std::string_view, Lines> topics;
  for (auto entry = answers_.lower_bound({netns, "", ""});
       entry != answers_.end() && std::get<0>(entry->first) == netns; ++entry) {
    Answer& answer = entry->second;
    if (!answer.describe || (answer.taken_at && now - *answer.taken_at < StateListings::kBetweenLooks))
      continue;
    const auto describe = std::exchange(answer.describe, {});
    if (now - answer.asked_at > kMemory) continue;
    answer.taken_at = now;
    describe(topics[std::get<1>(entry->first)]);
  }
  return topics;
}

ResolverRole ConsultedState::resolver_role(NetnsId netns, uint32_t pid, const Address& address) {
  const ResolverRole role = node_.resolver_role(netns, pid, address);
  note(netns, "resolvers", address.to_string(), [address, role](Lines& lines) {
    std::vector<std::string> namers;
    if (role.of_client) namers.emplace_back("the client's resolv.conf");
    if (role.of_node) namers.emplace_back("the node's resolv.conf");
    if (role.of_kubelet) namers.emplace_back("the kubelet");
    lines.push_back(address.to_string() + " is named by " +
                    (namers.empty() ? "no file" : join(namers, ", ")));
  });
  return role;
}

Snapshot<NeighbourTable> ConsultedState::neighbour_tables(NetnsId netns, Time since) {
  return note_list(netns, "neighbour-tables", "", node_.neighbour_tables(netns, since));
}

Snapshot<IpvsService> ConsultedState::ipvs_services(NetnsId netns, Time since) {
  return note_list(netns, "ipvs-services", "", node_.ipvs_services(netns, since));
}

Snapshot<IpvsFlow> ConsultedState::ipvs_flows(NetnsId netns, Time since) {
  return note_list(netns, "ipvs-flows", "", node_.ipvs_flows(netns, since));
}

Snapshot<Neighbour> ConsultedState::neighbours(NetnsId netns, Time since) {
  return note_list(netns, "neighbours", "", node_.neighbours(netns, since));
}

Snapshot<Neighbour> ConsultedState::tunnel_peers(NetnsId netns, Time since) {
  return note_list(netns, "tunnel-peers", "", node_.tunnel_peers(netns, since));
}

Snapshot<PortVlans> ConsultedState::port_vlans(NetnsId netns, Time since) {
  return note_list(netns, "port-vlans", "", node_.port_vlans(netns, since));
}

Snapshot<NetfilterQueue> ConsultedState::netfilter_queues(NetnsId netns, Time since) {
  return note_list(netns, "netfilter-queues", "", node_.netfilter_queues(netns, since));
}

Snapshot<WireGuardPeer> ConsultedState::wireguard_peers(NetnsId netns, uint32_t ifindex, Time since) {
  return note_list(netns, "wireguard-peers", fmt::format("{}: ", ifindex),
                   node_.wireguard_peers(netns, ifindex, since));
}

Snapshot<IpsecPolicy> ConsultedState::ipsec_policies(NetnsId netns, Time since) {
  return note_list(netns, "ipsec-policies", "", node_.ipsec_policies(netns, since));
}

Snapshot<IpsecState> ConsultedState::ipsec_states(NetnsId netns, Time since) {
  return note_list(netns, "ipsec-states", "", node_.ipsec_states(netns, since));
}

Snapshot<Program> ConsultedState::tc_programs(NetnsId netns, uint32_t ifindex, bool ingress, Time since) {
  return note_list(netns, "tc-programs", fmt::format("{} {}: ", ifindex, ingress ? "ingress" : "egress"),
                   node_.tc_programs(netns, ifindex, ingress, since));
}

std::optional<int64_t> ConsultedState::sysctl(NetnsId netns, const std::string& path, Time since) {
  return note_number(netns, "sysctls", path, node_.sysctl(netns, path, since));
}

std::optional<int64_t> ConsultedState::counter(NetnsId netns, const std::string& name, Time since) {
  return note_number(netns, "counters", name, node_.counter(netns, name, since));
}

std::vector<Rule> ConsultedState::rules_of(NetnsId netns, const Table& table, const std::string& chain,
                                           Time since) {
  std::vector<Rule> rules = node_.rules_of(netns, table, chain, since);
  note_list(netns, "rules", fmt::format("{} {}: ", table.name, chain), copy_of(rules));
  return rules;
}

RuleWalk ConsultedState::walk_rules(NetnsId netns, const RuleQuery& query, Time since) {
  RuleWalk walk = node_.walk_rules(netns, query, since);
  note_list(netns, "matching-rules", question_of(query), copy_of(walk.matches));
  return walk;
}

}  // namespace dnstrace
