// Mizar carries pods' traffic with XDP: an agent program on each pod's veth, and a transit program on the
// uplink.
#include <fmt/core.h>

#include "dataplane/plugin.h"

namespace dnstrace::plugins {
namespace {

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
    if (trouble.kind == xdp_drop && runs(trouble.device, kTransit)) return explain_transit_drop(trouble);
    if (!runs(trouble.device, kAgent)) return std::nullopt;
    if (trouble.kind == xdp_drop) return explain_agent_drop(*trouble.hop);
    if (trouble.kind == no_neighbour_answer)
      return Advice{.fix = "Mizar's bouncer answers ARP: check that it is up and knows " +
                           trouble.hop->via.to_string()};
    if (trouble.kind == no_route_to_local_pod)
      return Advice{.fix =
                        "create Mizar's host endpoint (ehost-VNI) and its route for that pod's VPC, or use "
                        "an exec probe"};
    return std::nullopt;
  }

  std::string_view note_on(std::string_view cause) const override {
    if (cause == "xdp-drop")
      return "In Mizar, XDP_ABORTED usually means a NetworkPolicy, and XDP_DROP on a bouncer a Service "
             "without backends.";
    return cause == "missing-pod-route" ? "Under Mizar, the host endpoint gives that route." : "";
  }

 private:
  static constexpr std::string_view kAgent = "_agent";
  static constexpr std::string_view kTransit = "_transit";

  static bool runs(const Link* link, std::string_view program) {
    return link != nullptr && link->xdp && link->xdp->name.starts_with(program);
  }

  // An XDP verdict carries no reason, but each of Mizar's programs has few.
  static Advice likely(std::string_view meaning, const char* fix) {
    return {fmt::format("in Mizar that usually means {}", meaning), fix};
  }

  static Advice explain_agent_drop(const Hop& drop) {
    if (drop.has(Note::xdp_aborted))
      return likely("a NetworkPolicy's denial of the sender's egress, or of a local receiver's ingress",
                    "allow this traffic in the pod's NetworkPolicy");
    return likely(drop.tuple.dst.address.is_ipv6() ? "IPv6, which it does not carry"
                                                   : "that the pod has no bouncer, or that a bouncer on this "
                                                     "node has no backend for the destination",
                  "check the subnet's bouncers and the destination's endpoint in Mizar's operator");
  }

  static Advice explain_transit_drop(const Trouble& trouble) {
    if (trouble.hop->has(Note::xdp_aborted))
      return likely("a NetworkPolicy's denial of the receiver's ingress",
                    "allow this traffic in the receiving pod's NetworkPolicy");
    if (trouble.hop->tunnel == Tunnel::none)
      return likely("plain UDP for an address other than the node's own",
                    "send it through the overlay, or to the node's own address");
    if (trouble.is_untranslated_query)
      return likely(
          "that this bouncer has no backend for the Service, or does not know the destination",
          "find out why none of the Service's pods is Ready, and check its endpoint in Mizar's operator");
    return likely("that this bouncer does not know the destination's endpoint or node",
                  "check the destination's endpoint in Mizar's operator");
  }
};

}  // namespace

std::unique_ptr<Plugin> mizar() {
  return std::make_unique<Mizar>();
}

}  // namespace dnstrace::plugins
