#include "dataplane/plugin_maps.h"

#include <fmt/core.h>

namespace dnstrace {
namespace {

// Finding a program's maps and listing a map both take thousands of system calls, and an outage asks for each
// packet.
constexpr Duration kListingAge = 5s;

}  // namespace

uint16_t network_port_at(const MapBytes& bytes, size_t offset) {
  return number_at<uint8_t>(bytes, offset) << 8 | number_at<uint8_t>(bytes, offset + 1);
}

Address address_at(const MapBytes& bytes, size_t offset, bool ipv6) {
  const size_t size = ipv6 ? 16 : 4;
  return offset + size <= bytes.size() ? Address::from_bytes(std::span(bytes).subspan(offset, size))
                                       : Address();
}

PluginMaps::PluginMaps(NodeState& node, uint32_t program, Time since)
    : node_(node), since_(since), maps_(node.maps_of(program, since - kListingAge)) {}

std::optional<PluginMaps> PluginMaps::on_devices(std::initializer_list<std::string_view> prefixes,
                                                 const MapLayout& map, NodeState& node, NetnsId netns,
                                                 Time since) {
  constexpr size_t kMostDevices = 4;
  size_t tried = 0;
  const auto links = node.links(netns, since);
  for (const Link& link : items(links)) {
    if (!starts_with_any(link.name, prefixes) || tried++ >= kMostDevices) continue;
    const auto programs = node.tc_programs(netns, link.ifindex, true, since);
    for (const Program& program : items(programs)) {
      if (PluginMaps maps(node, program.id, since); maps.named(map) != nullptr) return maps;
    }
  }
  return std::nullopt;
}

const BpfMap* PluginMaps::named(const MapLayout& layout) const {
  return first_of(items(maps_),
                  [&](const BpfMap& map) { return map.name == layout.name.substr(0, BpfMap::kNameLength); });
}

void PluginMaps::distrust(const MapLayout& layout, std::string_view why) {
  if (doubt_.empty()) doubt_ = fmt::format("its map {} {}", layout.name, why);
}

const BpfMap* PluginMaps::checked(const MapLayout& layout) {
  const BpfMap* map = named(layout);
  if (map != nullptr && map->key_size == layout.key_size && map->value_size == layout.value_size) return map;
  distrust(layout, map != nullptr ? "has a layout that dnstrace does not know" : "was not found");
  return nullptr;
}

MapBytes PluginMaps::value(const MapLayout& map, const MapKey& key) {
  const BpfMap* found = checked(map);
  const auto entry = found != nullptr ? node_.map_value(*found, key.bytes()) : nullptr;
  if (!entry) distrust(map, "could not be read");
  return items(entry);
}

Snapshot<MapBytes> PluginMaps::keys(const MapLayout& map) {
  const BpfMap* found = checked(map);
  auto all = found != nullptr ? node_.map_keys(*found, since_ - kListingAge) : nullptr;
  if (!all) distrust(map, "could not be read");
  return all;
}

std::optional<Service> PluginWithServiceMaps::service_at(Protocol protocol, const Endpoint& address,
                                                         NodeState& node, NetnsId netns, Time since) const {
  auto maps = maps_for(address.address.is_ipv6(), node, netns, since);
  std::optional<Service> service = maps ? read_service(*maps, protocol, address) : std::nullopt;
  if (service) service->doubt = maps->doubt();
  return service;
}

std::map<Address, Service> PluginWithServiceMaps::services_on(Protocol protocol, uint16_t port,
                                                              NodeState& node, NetnsId netns,
                                                              Time since) const {
  std::map<Address, Service> found;
  for (const bool ipv6 : {false, true}) {
    auto maps = maps_for(ipv6, node, netns, since);
    const auto keys = maps ? maps->keys(services_map(ipv6)) : nullptr;
    for (const MapBytes& key : items(keys)) {
      if (const auto address = address_on(protocol, port, key, ipv6))
        found[*address].balancer = Service::Balancer::program;
    }
  }
  return found;
}

Evidence plugin_evidence(std::string_view plugin, std::string_view reason, std::string_view map) {
  return {"plugin",
          {{"name", std::string(plugin)}, {"reason", text_or_null(reason)}, {"map", text_or_null(map)}}};
}

}  // namespace dnstrace
