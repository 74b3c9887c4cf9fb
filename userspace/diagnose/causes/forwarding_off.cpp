#include <fmt/core.h>
#include <cerrno>

#include "diagnose/cause.h"
#include "diagnose/evidence/neighbours.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> blame_forwarding(const Case& facts, NetnsId netns, const std::string& device,
                                        bool ipv6, Time time, const std::string& effect) {
  const std::string path =
      ipv6 ? "net/ipv6/conf/all/forwarding" : fmt::format("net/ipv4/conf/{}/forwarding", device);
  if (facts.node.sysctl(netns, path, time) != 0) return std::nullopt;
  const std::string everywhere = "net/ipv4/ip_forward";
  const bool global = !ipv6 && facts.node.sysctl(netns, everywhere, time) == 0;
  const std::string& culprit = global ? everywhere : path;
  return Finding{.explanation = fmt::format("{}: forwarding is off on {} {} ({} is 0)", effect, device,
                                            facts.place(netns), sysctl_name(culprit)),
                 .confirm = facts.command_in(netns, "sysctl " + shell_quote(sysctl_name(culprit))),
                 .fix = fmt::format("set {}=1, and remove the file under /etc/sysctl.d that turns it off",
                                    sysctl_name(culprit)),
                 .evidence = {sysctl_evidence(culprit, 0), {"link", {{"device", device}}}}};
}

// A pod that gets another's packet refuses it in the same way, and rightly.
bool should_forward(const Case& facts, const Hop& hop) {
  const auto links = facts.node.links(hop.netns, hop.time);
  const std::vector<Link>& all = items(links);
  return hop.netns == facts.node.node_netns() || !facts.node.pod_addresses(hop.netns, hop.time).empty() ||
         std::count_if(all.begin(), all.end(),
                       [](const Link& link) { return link.up && link.kind != "loopback"; }) > 1;
}

std::optional<Finding> find_forwarding_off(const Case& facts) {
  if (const Hop* held = unresolved_neighbour(facts)) {
    // Proxy ARP answers only while the device forwards.
    const auto proxy = arp_proxy(facts, *held);
    if (!proxy) return std::nullopt;
    return blame_forwarding(facts, proxy->netns, proxy->link.name, false, held->time,
                            fmt::format("{} never left the pod, because the node does not answer ARP for {}",
                                        facts.packet_name(), held->via.to_string()));
  }
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr || drop->has(Note::other_host)) return std::nullopt;
  const bool ipv6 = drop->tuple.dst.address.is_ipv6();
  if ((ipv6 ? drop->drop_kind != DropKind::ipv6_forwarding : drop->route_error != EHOSTUNREACH) ||
      !should_forward(facts, *drop))
    return std::nullopt;
  return blame_forwarding(facts, drop->netns, std::string(drop->device.view()), ipv6, drop->time,
                          fmt::format("{} was dropped", facts.packet_name()));
}

}  // namespace

Cause forwarding_off() {
  return {.id = "forwarding-off",
          .rank = 1800,
          .meaning = "IP forwarding is off. That also stops proxy ARP, so the query may never leave the pod.",
          .names = "the sysctl and the device",
          .usual_fix = "Set net.ipv4.ip_forward=1, and remove the file that overrides it.",
          .test = find_forwarding_off,
          .judges_untraced = true};
}

}  // namespace dnstrace::causes
