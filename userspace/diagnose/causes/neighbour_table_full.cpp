#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_neighbour_table_full(const Case& facts) {
  const Hop* drop = facts.drop_of(DropKind::neighbour_table_full);
  if (drop == nullptr) return std::nullopt;
  const bool ipv6 = (drop->tunnel != Tunnel::none ? drop->via : drop->tuple.dst.address).is_ipv6();
  const auto tables = facts.node.neighbour_tables(drop->netns, drop->time);
  const NeighbourTable* table =
      first_of(items(tables), [&](const NeighbourTable& each) { return each.ipv6 == ipv6; });
  if (table == nullptr || table->overflows == 0) return std::nullopt;
  const std::string stem = fmt::format("net.ipv{}.neigh.default.gc_thresh", ipv6 ? 6 : 4);
  const auto& limits = table->thresholds;
  return Finding{
      .confidence = confidence_in(*drop),
      .explanation = fmt::format("{} was dropped {}: the neighbour table, which all namespaces share, had no "
                                 "room ({} entries; gc_thresh {}, {} and {})",
                                 facts.packet_name(), facts.place(*drop), table->entries, limits[0],
                                 limits[1], limits[2]),
      .confirm = facts.command_in(
          drop->netns, fmt::format("ip -s ntable show name {}", ipv6 ? "ndisc_cache" : "arp_cache")),
      .fix = fmt::format("raise {}1, 2 and 3 on the host, to 4096, 8192 and 16384 for example", stem),
      .evidence = {{"sysctl", {{"name", stem + "3"}, {"value", limits[2]}}},
                   {"neighbour-table",
                    {{"entries", table->entries},
                     {"gc_thresh1", limits[0]},
                     {"gc_thresh2", limits[1]},
                     {"gc_thresh3", limits[2]}}}}};
}

}  // namespace

Cause neighbour_table_full() {
  return {.id = "neighbour-table-full",
          .rank = 2200,
          .meaning = "The neighbour table, which all namespaces share, had no room for an entry.",
          .names = "the thresholds",
          .usual_fix = "Raise gc_thresh1, 2 and 3.",
          .test = find_neighbour_table_full,
          .culprit = Culprit::node};
}

}  // namespace dnstrace::causes
