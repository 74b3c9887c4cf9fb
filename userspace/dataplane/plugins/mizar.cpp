// Mizar carries pods' traffic with XDP: an agent program on each pod's veth, and a transit program on the
// uplink. A verdict carries no reason, so this repeats the programs' lookups in their maps.
// docs/assumptions.md says which commit the layouts were checked against.
#include <fmt/core.h>

#include "base/text.h"
#include "dataplane/plugin_maps.h"

namespace dnstrace::plugins {
namespace {

// What one of its programs finds in its maps for one packet.
class MizarLookups {
 public:
  MizarLookups(NodeState& node, const Program& program, const Hop& hop)
      : maps_(node, program.id, hop.time), hop_(hop), vni_(hop.vni) {}

  const std::string& doubt() const { return maps_.doubt(); }

  std::optional<Advice> in_agent(Protocol protocol) {
    constexpr size_t kBouncers = 48;
    constexpr size_t kOwnVni = 564;
    constexpr size_t kOwnAddress = 572;
    const MapBytes metadata = maps_.value(kMetadata, MapKey().number<uint32_t>(0));
    vni_ = number_at<uint64_t>(metadata, kOwnVni);
    if (hop_.has(Note::xdp_aborted)) {
      std::optional<Advice> advice = denial(hop_.tuple.src.address, hop_.leg == Leg::request);
      if (advice && hop_.leg == Leg::reply && protocol == Protocol::udp)
        advice->fix += ", by an ipBlock: Mizar checks a UDP reply against them again, without labels";
      return advice;
    }
    if (address_at(metadata, kOwnAddress).is_unspecified())
      return reason("no-metadata", kMetadata, "its agent has not been told which endpoint it serves",
                    "read the log of Mizar's daemon on this node; if that does not help, recreate the pod");
    return fault_of_bouncers(addresses_at(metadata, kBouncers), kMetadata, "the sender's subnet");
  }

  std::optional<Advice> in_transit(Protocol protocol) {
    constexpr uint32_t kScaled = 2;
    constexpr size_t kRemotes = 4;
    constexpr size_t kHostedOn = 520;
    const Endpoint& target = hop_.tuple.dst;
    if (hop_.has(Note::xdp_aborted)) return denial(target.address, hop_.leg == Leg::reply);
    const MapBytes endpoint = maps_.value(kEndpoints, key_of(target.address));
    if (endpoint.empty()) return fault_of_routing();
    if (number_at<int32_t>(endpoint, kHostedOn) != -1) return std::nullopt;
    const std::vector<Address> remotes = addresses_at(endpoint, kRemotes);
    if (number_at<uint32_t>(endpoint, 0) == kScaled) return fault_of_service(protocol, !remotes.empty());
    if (remotes.empty())
      return reason("no-node", kEndpoints, fmt::format("the endpoint {} is on no node", name(target.address)),
                    kCheckEndpoint);
    return unknown_node({remotes.front()});
  }

 private:
  static constexpr MapLayout kMetadata{"agentmetadata_map", 4, 1116};
  static constexpr MapLayout kEndpoints{"endpoints_map", 12, 532};
  static constexpr MapLayout kNetworks{"networks_map", 16, 532};
  static constexpr MapLayout kVpcs{"vpc_map", 8, 516};
  static constexpr MapLayout kPorts{"port_map", 15, 4};
  static constexpr MapLayout kKnownHosts{"ep_host_cache", 12, 10};
  static constexpr MapLayout kEgressPolicies{"eg_vsip_enforce_map", 12, 1};
  static constexpr MapLayout kIngressPolicies{"ing_vsip_enforce_map", 12, 1};
  static constexpr const char* kCheckEndpoint =
      "check that Mizar's operator has provisioned the destination's endpoint, and that its pod still exists";

  static Advice reason(std::string_view id, const MapLayout& map, const std::string& words, std::string fix) {
    return {fmt::format("by Mizar's {}, {}", map.name, words), std::move(fix),
            plugin_evidence("Mizar", id, map.name)};
  }

  // A count, and then that many addresses.
  static std::vector<Address> addresses_at(const MapBytes& bytes, size_t offset) {
    constexpr uint32_t kRoom = 128;
    std::vector<Address> addresses(std::min(number_at<uint32_t>(bytes, offset), kRoom));
    for (size_t i = 0; i < addresses.size(); i++) addresses[i] = address_at(bytes, offset + 4 + 4 * i);
    return addresses;
  }

  MapKey key_of(const Address& address) const { return MapKey().number(vni_).address(address); }
  std::string name(const Address& address) const {
    return fmt::format("{} in VPC {}", address.to_string(), vni_);
  }

  // A reply is judged by the policy for its request.
  std::optional<Advice> denial(const Address& pod, bool egress) {
    const MapLayout& policies = egress ? kEgressPolicies : kIngressPolicies;
    const std::string_view direction = egress ? "egress" : "ingress";
    if (number_at<uint8_t>(maps_.value(policies, key_of(pod)), 0) == 0) return std::nullopt;
    return reason("policy", policies,
                  fmt::format("a NetworkPolicy limits the {} of {}", direction, name(pod)),
                  fmt::format("allow this traffic in the {} rules of a NetworkPolicy that selects {}",
                              direction, pod.to_string()));
  }

  // A program takes one of several nodes by a hash, so a gap explains a loss for certain only if all are
  // unknown.
  std::optional<Advice> unknown_node(const std::vector<Address>& nodes) {
    std::vector<std::string> unknown;
    for (const Address& node : nodes) {
      // Nodes are the endpoints of VPC zero.
      if (maps_.value(kEndpoints, MapKey().number<uint64_t>(0).address(node)).empty())
        unknown.push_back(node.to_string());
    }
    const bool all = unknown.size() == nodes.size();
    if (unknown.empty() || (!all && hop_.step != Step::drop)) return std::nullopt;
    const std::string names = join(unknown, ", ");
    return reason("unknown-node", kEndpoints,
                  fmt::format("no MAC address is known for {}, where it {} to go next", names,
                              all ? "had" : "may have had"),
                  fmt::format("check that Mizar's operator has a droplet for {}", names));
  }

  std::optional<Advice> fault_of_bouncers(const std::vector<Address>& bouncers, const MapLayout& map,
                                          std::string_view subnet) {
    if (!bouncers.empty()) return unknown_node(bouncers);
    return reason("no-bouncer", map, fmt::format("{} in VPC {} has no bouncer", subnet, vni_),
                  "check that Mizar's operator has provisioned a bouncer for the subnet");
  }

  std::optional<Advice> fault_of_service(Protocol protocol, bool has_backends) {
    const Endpoint& service = hop_.tuple.dst;
    if (!has_backends)
      return reason("no-backends", kEndpoints,
                    fmt::format("the Service {} has no backends", name(service.address)),
                    "find out why none of its pods is Ready; trace on their nodes to see their probes");
    if (!maps_.value(kPorts, key_of(service.address).network_port(service.port).number(protocol)).empty())
      return std::nullopt;
    return reason("unknown-port", kPorts,
                  fmt::format("the Service {} has no {} port {}", name(service.address), name_of(protocol),
                              service.port),
                  "add the port to the Service");
  }

  // Without an endpoint, a packet goes to its subnet's bouncers or else to the VPC's dividers. If they do not
  // know it either, it goes back and forth until its TTL ends.
  std::optional<Advice> fault_of_routing() {
    constexpr uint32_t kWholeKey = 96;
    constexpr size_t kBouncers = 16;
    const Address& target = hop_.tuple.dst.address;
    if (!maps_.value(kKnownHosts, key_of(target)).empty()) return std::nullopt;
    const MapBytes subnet = maps_.value(kNetworks, MapKey().number(kWholeKey).number(vni_).address(target));
    if (!subnet.empty())
      return fault_of_bouncers(addresses_at(subnet, kBouncers), kNetworks, "the destination's subnet");
    const MapBytes vpc = maps_.value(kVpcs, MapKey().number(vni_));
    if (auto advice = unknown_node(addresses_at(vpc, 0))) return advice;
    const auto is_in_vpc = [&](const MapBytes& key) { return number_at<uint64_t>(key, 0) == vni_; };
    if (vpc.empty() && !any_of(items(maps_.keys(kEndpoints)), is_in_vpc))
      return reason("unknown-vpc", kVpcs, fmt::format("this node does not know VPC {}", vni_),
                    "check that Mizar's operator has provisioned the VPC, its dividers and its bouncers");
    return reason("unknown-endpoint", kEndpoints,
                  fmt::format("this node does not know the endpoint {}", name(target)), kCheckEndpoint);
  }

  PluginMaps maps_;
  const Hop& hop_;
  uint64_t vni_;
};

class Mizar final : public Plugin {
 public:
  Mizar() : Plugin(Role::network, 10) {}

  std::string recognise(NodeState& /*node*/, const std::vector<Link>& links, Time /*now*/) const override {
    return any_of(links, [](const Link& link) { return runs(&link, kAgent) || runs(&link, kTransit); })
               ? "Mizar"
               : "";
  }

  std::optional<Advice> advise(const Trouble& trouble) const override {
    using enum Trouble::Kind;
    if (trouble.kind == xdp_drop && runs(trouble.device, kTransit)) return explain_drop(trouble);
    if (!runs(trouble.device, kAgent)) return std::nullopt;
    if (trouble.kind == xdp_drop) return explain_drop(trouble);
    if (trouble.kind == no_neighbour_answer) return explain_lost_arp(trouble);
    if (trouble.kind == no_route_to_local_pod)
      return Advice{.fix =
                        "create Mizar's host endpoint (ehost-VNI) and its route for that pod's VPC, or use "
                        "an exec probe"};
    return std::nullopt;
  }

  std::string_view note_on(std::string_view cause) const override {
    if (cause == "xdp-drop")
      return "Under Mizar, its maps say which entry is missing or which policy applies.";
    return cause == "missing-pod-route" ? "Under Mizar, the host endpoint gives that route." : "";
  }

 private:
  static constexpr std::string_view kAgent = "_agent";
  static constexpr std::string_view kTransit = "_transit";

  static bool runs(const Link* link, std::string_view program) {
    return link != nullptr && link->xdp && link->xdp->name.starts_with(program);
  }

  static Advice explain_lost_arp(const Trouble& trouble) {
    MizarLookups lookups(*trouble.node, trouble.device->xdp.value_or(Program()), *trouble.hop);
    if (auto advice = lookups.in_agent(trouble.protocol); advice && lookups.doubt().empty())
      return std::move(*advice);
    return {.fix =
                "Mizar's bouncer answers ARP: check that it is up and knows " + trouble.hop->via.to_string()};
  }

  static Advice explain_drop(const Trouble& trouble) {
    const Hop& drop = *trouble.hop;
    const bool is_wrapped = drop.tunnel != Tunnel::none;
    if (runs(trouble.device, kAgent) && drop.tuple.dst.address.is_ipv6())
      return {"Mizar does not carry IPv6", "use IPv4", plugin_evidence("Mizar", "ipv6")};
    if (runs(trouble.device, kTransit) && !is_wrapped)
      return {"in Mizar that usually means plain UDP for an address other than the node's own",
              "send it through the overlay, or to the node's own address"};

    // An agent that has wrapped a packet hands it to the transit program, if this node is the next one.
    const Link* last = !is_wrapped || runs(trouble.device, kTransit)
                           ? trouble.device
                           : first_of(trouble.links, [](const Link& link) { return runs(&link, kTransit); });
    MizarLookups lookups(*trouble.node, last != nullptr ? last->xdp.value_or(Program()) : Program(), drop);
    auto advice = is_wrapped ? lookups.in_transit(trouble.protocol) : lookups.in_agent(trouble.protocol);
    if (advice && lookups.doubt().empty()) return std::move(*advice);
    const std::string why_not = lookups.doubt().empty() ? "its maps show no reason now" : lookups.doubt();
    if (drop.has(Note::xdp_aborted))
      return {fmt::format("in Mizar that usually means a NetworkPolicy's denial, but {}", why_not),
              "check the NetworkPolicies of the sender and the receiver"};
    return {
        fmt::format("in Mizar that usually means a missing bouncer, endpoint or backend, but {}", why_not),
        "check the subnet's bouncers and the destination's endpoint in Mizar's operator"};
  }
};

}  // namespace

std::unique_ptr<Plugin> mizar() {
  return std::make_unique<Mizar>();
}

}  // namespace dnstrace::plugins
