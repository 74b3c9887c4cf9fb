// Cilium carries pods' traffic with tc programs, and keeps Services in their maps. A program that drops a
// packet leaves its reason in the packet's control block. docs/assumptions.md says what this was checked
// against.
#include <fmt/core.h>

#include "dataplane/plugin_maps.h"

namespace dnstrace::plugins {
namespace {

class Cilium final : public PluginWithServiceMaps {
 public:
  Cilium() : PluginWithServiceMaps(Role::network, 20) {}

  std::string recognise(NodeState& /*node*/, const std::vector<Link>& links, Time /*now*/) const override {
    return has_device(links, kHostDevice) ? "Cilium" : "";
  }

  std::optional<Advice> advise(const Trouble& trouble) const override {
    constexpr uint8_t kShot = 2;
    constexpr uint8_t kFirstReason = 130;
    if (trouble.kind != Trouble::Kind::tc_drop || !has_device(trouble.links, kHostDevice))
      return std::nullopt;
    const auto [error, receiver, verdict] = trouble.hop->tc_words;
    const uint8_t code = error & 0xff;
    const auto is_own = [](const Program& program) { return program.name.starts_with("cil_"); };
    if (!any_of(trouble.programs, is_own) || (verdict & 0xff) != kShot || code < kFirstReason)
      return Advice{.fix = fmt::format(
                        "ask the owner of that program why it drops this traffic; for Cilium, {}", kMonitor)};
    // A policy for a local receiver is applied by the sender's program, which then names the receiver.
    const Tuple& tuple = trouble.hop->tuple;
    if (receiver != 0) return explain(code, "the ingress of " + tuple.dst.address.to_string());
    const auto is_for_pod = [](const Program& program) { return program.name.starts_with("cil_from_cont"); };
    return explain(code, any_of(trouble.programs, is_for_pod)
                             ? "the egress of " + tuple.src.address.to_string()
                             : "this node");
  }

  std::string_view note_on(std::string_view cause) const override {
    return cause == "tc-drop" ? "For Cilium's programs, it gives Cilium's own reason." : "";
  }

 private:
  static constexpr std::string_view kHostDevice = "cilium_host";
  static constexpr std::string_view kMonitor = "run 'cilium-dbg monitor --type drop'";

  MapLayout services_map(bool ipv6) const override {
    return ipv6 ? MapLayout{"cilium_lb6_services_v2", 24, 12} : MapLayout{"cilium_lb4_services_v2", 12, 12};
  }

  std::optional<Address> address_on(Protocol protocol, uint16_t port, const MapBytes& key,
                                    bool ipv6) const override {
    const size_t size = ipv6 ? 16 : 4;
    const auto own_protocol = number_at<uint8_t>(key, size + 4);
    const bool is_on =
        network_port_at(key, size) == port && (own_protocol == 0 || Protocol{own_protocol} == protocol);
    return is_on ? std::optional(address_at(key, 0, ipv6)) : std::nullopt;
  }

  static MapLayout backends_map(bool ipv6) {
    return ipv6 ? MapLayout{"cilium_lb6_backends_v3", 4, 24} : MapLayout{"cilium_lb4_backends_v3", 4, 12};
  }

  std::optional<PluginMaps> maps_for(bool ipv6, NodeState& node, NetnsId netns, Time since) const override {
    return PluginMaps::on_devices({kHostDevice, "lxc"}, services_map(ipv6), node, netns, since);
  }

  // Slot zero counts the backends, and each later one holds a backend's id.
  std::optional<Service> read_service(PluginMaps& maps, Protocol protocol,
                                      const Endpoint& address) const override {
    constexpr size_t kCount = 4;
    constexpr size_t kMoreFlags = 9;
    constexpr uint8_t kHandedToProxy = 1 << 2 | 1 << 3;
    constexpr uint8_t kOnlyLocal = 1 << 4;
    constexpr uint8_t kTwoScopes = 1 << 5;
    const bool ipv6 = address.address.is_ipv6();
    auto protocol_in_key = static_cast<uint8_t>(protocol);
    uint8_t scope = 0;
    const auto slot = [&](uint16_t number) {
      MapKey key;
      key.address(address.address).network_port(address.port).number(number);
      return maps.value(services_map(ipv6), key.number(protocol_in_key).number(scope).zeros(2));
    };
    MapBytes head = slot(0);
    if (head.empty()) {
      // Older releases have one entry for all protocols.
      protocol_in_key = 0;
      head = slot(0);
    }
    if ((number_at<uint8_t>(head, kMoreFlags) & kTwoScopes) != 0) {
      // Clients inside the cluster have backends of their own.
      scope = 1;
      head = slot(0);
    }
    if (!maps.doubt().empty()) return Service();
    if (head.empty()) return std::nullopt;
    const auto count = number_at<uint16_t>(head, kCount);
    Service service{.balancer = Service::Balancer::program,
                    .mode = "cilium",
                    .map = services_map(ipv6).name.substr(0, BpfMap::kNameLength)};
    for (uint16_t number = 1; number <= std::min<size_t>(count, Service::kMostFromMaps); number++) {
      const auto id = number_at<uint32_t>(slot(number), 0);
      const MapBytes backend = maps.value(backends_map(ipv6), MapKey().number(id));
      if (!backend.empty())
        service.backends.push_back({address_at(backend, 0, ipv6), network_port_at(backend, ipv6 ? 16 : 4)});
    }
    service.only_local = (number_at<uint8_t>(head, kMoreFlags) & kOnlyLocal) != 0;
    service.complete = maps.doubt().empty() && service.backends.size() == count &&
                       (number_at<uint8_t>(head, kMoreFlags) & kHandedToProxy) == 0;
    return service;
  }

  static Advice explain(uint8_t code, const std::string& policed) {
    struct Reason {
      uint8_t code;
      std::string_view id;
      std::string_view words;
      std::string_view fix;  // "{}" stands for `policed`
    };
    constexpr std::string_view kReadLog = "read the log of Cilium's agent on this node";
    static constexpr auto kReasons = std::to_array<Reason>({
        {132, "invalid-source", "the source address is not the pod's own", "send from the pod's own address"},
        {133, "policy", "no policy allows it", "allow this traffic in a network policy for {}"},
        {136, "too-big", "it is too big to pass whole", "lower the pods' MTU in Cilium's configuration"},
        {140, "missed-tail-call", "one of its programs was not loaded", kReadLog},
        {151, "unroutable", "no pod or node has that address",
         "find out why the sender still uses the address; its pod may be gone"},
        {155, "conntrack-full", "it could not add to its own conntrack table",
         "raise bpf-ct-global-any-max, bpf-ct-global-tcp-max or bpf-map-dynamic-size-ratio"},
        {158, "no-backends", "the Service has no backend for it",
         "find out why none of its pods is Ready; if its traffic policy is Local, run one on this node"},
        {160, "no-tunnel-endpoint", "it knows no node for the destination", kReadLog},
        {167, "no-nat-mapping", "it found no free port to masquerade it with", "raise bpf-nat-global-max"},
        {169, "no-route", "the kernel's routes or neighbours have no way to the destination",
         "check the node's route to the destination, and its neighbour entry"},
        {171, "invalid-identity", "the sender's identity is not valid", kReadLog},
        {177, "source-range", "the sender is outside the Service's source ranges",
         "add the client's address to the Service's loadBalancerSourceRanges"},
        {181, "policy-deny", "a policy denies it",
         "remove or narrow the deny rule of the network policy for {}"},
        {182, "vlan-filtered", "its VLAN is not let through", "add the VLAN to bpf.vlanBypass"},
        {189, "authentication", "a policy wants its ends authenticated first", kReadLog},
        {195, "unencrypted", "strict encryption does not let it pass in the clear", kReadLog},
        {202, "host-not-ready", "the node's programs are not ready", kReadLog},
        {203, "endpoint-not-ready", "the pod's programs are not ready", kReadLog},
    });
    const Reason* known = first_of(kReasons, [&](const Reason& each) { return each.code == code; });
    if (known == nullptr)
      return {fmt::format("Cilium's reason is number {}", code),
              fmt::format("to have it named, {}", kMonitor), plugin_evidence("Cilium", std::to_string(code))};
    return {fmt::format("Cilium's reason is that {}", known->words),
            fmt::format(fmt::runtime(known->fix), policed), plugin_evidence("Cilium", known->id)};
  }
};

}  // namespace

std::unique_ptr<Plugin> cilium() {
  return std::make_unique<Cilium>();
}

}  // namespace dnstrace::plugins
