// Reads a plugin's BPF maps, each only if it has the layout that the plugin's file expects.
#pragma once

#include <cstring>

#include "dataplane/plugin.h"

namespace dnstrace {

struct MapLayout {
  std::string_view name;
  uint32_t key_size;
  uint32_t value_size;
};

// Builds a key field by field, with no padding but what is asked for.
class MapKey {
 public:
  template <typename Number>
  MapKey& number(Number value) {
    return append({reinterpret_cast<const uint8_t*>(&value), sizeof(value)});
  }
  MapKey& network_port(uint16_t port) { return number<uint8_t>(port >> 8).number<uint8_t>(port & 0xff); }
  MapKey& address(const Address& value) { return append(value.bytes()); }
  MapKey& zeros(size_t count) { return append(MapBytes(count)); }

  const MapBytes& bytes() const { return bytes_; }

 private:
  MapKey& append(std::span<const uint8_t> more) {
    for (const uint8_t byte : more) bytes_.push_back(byte);
    return *this;
  }

  MapBytes bytes_;
};

// These give zero for what lies past the end, as in an entry that is missing.
template <typename Number>
Number number_at(const MapBytes& bytes, size_t offset) {
  Number value{};
  if (offset + sizeof(value) <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof(value));
  return value;
}
uint16_t network_port_at(const MapBytes& bytes, size_t offset);
Address address_at(const MapBytes& bytes, size_t offset, bool ipv6 = false);

class PluginMaps {
 public:
  PluginMaps(NodeState& node, uint32_t program, Time since);

  // The maps of a tc program that uses that one, on one of the first few devices whose names start so.
  static std::optional<PluginMaps> on_devices(std::initializer_list<std::string_view> prefixes,
                                              const MapLayout& map, NodeState& node, NetnsId netns,
                                              Time since);

  // Both are empty if there is nothing, and also if the map cannot be trusted: then there is a doubt.
  MapBytes value(const MapLayout& map, const MapKey& key);
  Snapshot<MapBytes> keys(const MapLayout& map);

  // Why what was read means nothing, as in "its map vpc_map has an unknown layout". Empty if all is well.
  const std::string& doubt() const { return doubt_; }

 private:
  const BpfMap* named(const MapLayout& layout) const;
  const BpfMap* checked(const MapLayout& layout);
  void distrust(const MapLayout& layout, std::string_view why);

  NodeState& node_;
  Time since_;
  Snapshot<BpfMap> maps_;
  std::string doubt_;
};

// A plugin whose programs find Services in a map for each address family.
class PluginWithServiceMaps : public Plugin {
 public:
  using Plugin::Plugin;

  std::optional<Service> service_at(Protocol protocol, const Endpoint& address, NodeState& node,
                                    NetnsId netns, Time since) const final;
  std::map<Address, Service> services_on(Protocol protocol, uint16_t port, NodeState& node, NetnsId netns,
                                         Time since) const final;

 private:
  virtual MapLayout services_map(bool ipv6) const = 0;
  virtual std::optional<PluginMaps> maps_for(bool ipv6, NodeState& node, NetnsId netns, Time since) const = 0;
  virtual std::optional<Service> read_service(PluginMaps& maps, Protocol protocol,
                                              const Endpoint& address) const = 0;
  // The address in a key of the Services' map, if the key is for that port.
  virtual std::optional<Address> address_on(Protocol protocol, uint16_t port, const MapBytes& key,
                                            bool ipv6) const = 0;
};

// `reason` is an id for scripts, or empty if this packet's is not known. `map` is where it was read, if in a
// map.
Evidence plugin_evidence(std::string_view plugin, std::string_view reason, std::string_view map = {});

}  // namespace dnstrace
