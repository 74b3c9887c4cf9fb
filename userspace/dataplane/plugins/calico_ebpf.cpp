// Calico's eBPF mode carries pods' traffic with tc programs, and keeps Services in their maps. It counts
// drops by device and reason. docs/assumptions.md says which release the layouts were checked against.
#include <fmt/core.h>

#include "base/text.h"
#include "dataplane/plugin_maps.h"

namespace dnstrace::plugins {
namespace {

class CalicoEbpf final : public PluginWithServiceMaps {
 public:
  CalicoEbpf() : PluginWithServiceMaps(Role::network, 39) {}

  std::string recognise(NodeState& /*node*/, const std::vector<Link>& links, Time /*now*/) const override {
    return has_device(links, kOwnDevice) ? "Calico eBPF" : "";
  }

  std::optional<Advice> advise(const Trouble& trouble) const override {
    const Program* entry = first_of(
        trouble.programs, [](const Program& program) { return program.name.starts_with("cali_tc_"); });
    if (trouble.kind != Trouble::Kind::tc_drop || entry == nullptr) return std::nullopt;
    const Hop& drop = *trouble.hop;
    PluginMaps maps(*trouble.node, entry->id, drop.time);
    const uint32_t hook = drop.drop_kind == DropKind::tc_egress ? 1 : 0;
    const MapBytes counters = maps.value(kCounters, MapKey().number(drop.ifindex).number(hook));
    const std::string dump = fmt::format("run 'calico-node -bpf counters dump --iface={}' in calico-node",
                                         shell_quote(drop.device.view()));
    if (!maps.doubt().empty()) return Advice{"Calico's reason is not known, since " + maps.doubt(), dump};
    if (counters.empty()) return Advice{"Calico has no counters for that device", dump};
    return explain(counters, dump);
  }

  std::string_view note_on(std::string_view cause) const override {
    return cause == "tc-drop" ? "For Calico's, it gives the reasons that Calico has counted on the device."
                              : "";
  }

 private:
  static constexpr std::string_view kOwnDevice = "bpfin.cali";
  static constexpr MapLayout kCounters{"cali_counters5", 8, 200};

  MapLayout services_map(bool ipv6) const override {
    return ipv6 ? MapLayout{"cali_v6_nat_fe3", 40, 20} : MapLayout{"cali_v4_nat_fe3", 16, 20};
  }

  std::optional<Address> address_on(Protocol protocol, uint16_t port, const MapBytes& key,
                                    bool ipv6) const override {
    const size_t end = ipv6 ? 20 : 8;
    const bool is_on = number_at<uint16_t>(key, end) == port && number_at<Protocol>(key, end + 2) == protocol;
    return is_on ? std::optional(address_at(key, 4, ipv6)) : std::nullopt;
  }

  static MapLayout backends_map(bool ipv6) {
    return ipv6 ? MapLayout{"cali_v6_nat_be", 8, 20} : MapLayout{"cali_v4_nat_be", 8, 8};
  }

  std::optional<PluginMaps> maps_for(bool ipv6, NodeState& node, NetnsId netns, Time since) const override {
    if (!has_device(items(node.links(netns, since)), kOwnDevice)) return std::nullopt;
    return PluginMaps::on_devices({kOwnDevice, "cali"}, services_map(ipv6), node, netns, since);
  }

  std::optional<Service> read_service(PluginMaps& maps, Protocol protocol,
                                      const Endpoint& address) const override {
    constexpr uint32_t kRefusesSource = 0xffffffff;
    constexpr uint32_t kOnlyLocal = 2;
    constexpr uint32_t kLeftToHost = 4;
    const bool ipv6 = address.address.is_ipv6();
    const size_t size = address.address.bytes().size();
    // The key ends with the client's address, which only a Service with source ranges looks at.
    MapKey key;
    key.number<uint32_t>((2 * size + 3) * 8).address(address.address).number(address.port).number(protocol);
    const MapBytes frontend = maps.value(services_map(ipv6), key.zeros(size + 1));
    const auto flags = number_at<uint32_t>(frontend, 16);
    if (!maps.doubt().empty()) return Service();
    if (frontend.empty() || (flags & kLeftToHost) != 0) return std::nullopt;
    Service service{.balancer = Service::Balancer::program, .mode = "calico", .map = services_map(ipv6).name};
    if (number_at<uint32_t>(frontend, 4) == kRefusesSource) return service;
    service.only_local = (flags & kOnlyLocal) != 0;
    const auto count = number_at<uint32_t>(frontend, service.only_local ? 8 : 4);
    for (uint32_t ordinal = 0; ordinal < std::min<size_t>(count, Service::kMostFromMaps); ordinal++) {
      const MapBytes backend =
          maps.value(backends_map(ipv6), MapKey().number(number_at<uint32_t>(frontend, 0)).number(ordinal));
      if (!backend.empty())
        service.backends.push_back({address_at(backend, 0, ipv6), number_at<uint16_t>(backend, size)});
    }
    service.complete = maps.doubt().empty() && service.backends.size() == count;
    return service;
  }

  // The counters run since the device was made, and some drops have none. So they suggest, and do not prove.
  static Advice explain(const MapBytes& counters, const std::string& dump) {
    struct Reason {
      size_t counter;
      std::string_view id;
      std::string_view words;
      std::string_view fix;
    };
    constexpr std::string_view kReadLog = "read calico-node's log on this node";
    static constexpr auto kReasons = std::to_array<Reason>({
        {4, "policy", "by policy", "allow this traffic in a network policy"},
        {5, "too-short", "as too short", kReadLog},
        {6, "checksum", "for a checksum that it could not correct", kReadLog},
        {7, "ip-options", "for their IP options", "send without IP options"},
        {8, "malformed", "as malformed", kReadLog},
        {9, "encapsulation", "while it wrapped them", kReadLog},
        {10, "decapsulation", "while it unwrapped them", kReadLog},
        {11, "unauthorised-source", "for their source",
         "for a tunnel's packets, make the sender's Node resource hold the address that it sends from; for "
         "others, look at the Service's loadBalancerSourceRanges"},
        {12, "unknown-route", "for want of a route", kReadLog},
        {13, "blackhole", "for an address in the Service range that no Service has",
         "correct the address that the client asks"},
        {15, "source-collision", "for want of a free source port", kReadLog},
        {16, "conntrack-full", "because it could not add to its own conntrack table",
         "raise bpfMapSizeConntrack in the FelixConfiguration"},
        {20, "fragment-wait", "as fragments that it holds until the rest has come",
         "avoid fragments, or use TCP"},
        {21, "fragment-order", "as fragments out of order", "avoid fragments, or use TCP"},
        {22, "fragment", "as fragments that it cannot put together", "avoid fragments, or use TCP"},
        {23, "rate-limit", "over the pod's packet rate",
         "raise the packet rate in the pod's qos.projectcalico.org annotations"},
    });
    std::vector<std::string> counts;
    std::vector<std::string> ids;
    const Reason* only = nullptr;
    for (const Reason& reason : kReasons) {
      uint64_t total = 0;
      for (size_t cpu = 0; cpu < counters.size(); cpu += kCounters.value_size)
        total += number_at<uint64_t>(counters, cpu + reason.counter * sizeof(total));
      if (total == 0) continue;
      only = counts.empty() ? &reason : nullptr;
      ids.emplace_back(reason.id);
      counts.push_back(fmt::format("{} {}", with_commas(total), reason.words));
    }
    if (counts.empty())
      return {
          "Calico counted no reason, as when a source address is not the pod's or a packet fits no "
          "connection",
          "set bpfLogLevel to Debug in the FelixConfiguration, and read 'bpftool prog tracelog'"};
    const std::string meaning = "Calico has counted these drops there so far: " + join(counts, ", ");
    Evidence evidence = plugin_evidence("Calico", "", kCounters.name);
    evidence.fields.emplace_back("counted", std::move(ids));
    return {meaning,
            only != nullptr ? fmt::format("if that count rises with each failure, {}", only->fix)
                            : dump + ", and see which count rises",
            std::move(evidence)};
  }
};

}  // namespace

std::unique_ptr<Plugin> calico_ebpf() {
  return std::make_unique<CalicoEbpf>();
}

}  // namespace dnstrace::plugins
