// A sysctl, or a rule that does the same job, made the IP layer refuse the packet.
#include <fmt/core.h>

#include <cerrno>

#include "analysis/causes/catalogue.h"
#include "analysis/causes/deciding_rule.h"
#include "analysis/causes/neighbours.h"
#include "analysis/causes/route_choice.h"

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

// A pod that gets a stranger's packet refuses it in the same way, and rightly.
bool should_forward(const Case& facts, const Hop& hop) {
  const auto links = facts.node.links(hop.netns, hop.time);
  const std::vector<Link>& all = items(links);
  return hop.netns == facts.node.node_netns() || !facts.node.pod_addresses(hop.netns, hop.time).empty() ||
         std::count_if(all.begin(), all.end(),
                       [](const Link& link) { return link.up && link.kind != "loopback"; }) > 1;
}

std::optional<Finding> forwarding_off(const Case& facts) {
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
  if ((ipv6 ? drop->function != "ip6_forward" : drop->route_error != EHOSTUNREACH) ||
      !should_forward(facts, *drop))
    return std::nullopt;
  return blame_forwarding(facts, drop->netns, std::string(drop->device.view()), ipv6, drop->time,
                          fmt::format("{} was dropped", facts.packet_name()));
}

std::string describe_way_back(const Hop& drop, const std::optional<RouteChoice>& back) {
  if (drop.tunnel != Tunnel::none) return "the way back to the tunnel's far end is another";
  const std::string source = drop.tuple.src.address.to_string();
  return back ? fmt::format("the way back to {} is \"{}\"", source, back->words)
              : "there is no way back to " + source;
}

// Felix, firewalld and NixOS make the check with a rule.
Finding blame_reverse_path_rule(const Case& facts, const DecidingRule& check) {
  const Hop& drop = facts.dropped()->last();
  const auto back = look_up_route(facts, {drop.netns, drop.time, drop.tuple.reversed()});
  Finding finding =
      check.finding(facts,
                    fmt::format("{} failed the reverse-path check {}, as {}: {}", facts.packet_name(),
                                facts.place(drop), describe_way_back(drop, back), check.account(facts)),
                    is_named(check.rule.chain, {"cali-"})
                        ? "send from the pod's own address, or list the other one in its "
                          "cni.projectcalico.org/allowedSourcePrefixes"
                        : "make routing symmetric, or have the firewall that wrote that rule check loosely");
  finding.evidence.push_back({"link", {{"device", std::string(drop.device.view())}}});
  if (back) finding.evidence.push_back(back->evidence());
  return finding;
}

std::optional<Finding> rp_filter(const Case& facts) {
  if (const DecidingRule* check = dropping_rule(facts, RuleMeaning::reverse_path))
    return blame_reverse_path_rule(facts, *check);
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr) return std::nullopt;
  const bool named = drop->reason == "IP_RPFILTER";
  // br_netfilter routes a translated frame itself, and gives no reason.
  const bool while_routing =
      drop->function.starts_with("ip_rcv_finish") || drop->function == "br_nf_pre_routing_finish";
  if (!named && !(lacks_reason(*drop) && while_routing && drop->tunnel == Tunnel::none)) return std::nullopt;

  // The larger of the two values applies.
  const std::string device(drop->device.view());
  std::string path = fmt::format("net/ipv4/conf/{}/rp_filter", device);
  auto value = facts.node.sysctl(drop->netns, path, drop->time);
  if (const auto all = facts.node.sysctl(drop->netns, "net/ipv4/conf/all/rp_filter", drop->time);
      all > value) {
    path = "net/ipv4/conf/all/rp_filter";
    value = all;
  }
  const bool wrapped = drop->tunnel != Tunnel::none;
  const auto back =
      wrapped ? std::nullopt : look_up_route(facts, {drop->netns, drop->time, drop->tuple.reversed()});
  if (!named && (value.value_or(0) == 0 || (back && (back->device == device || value != 1))))
    return std::nullopt;

  Finding finding{
      .confidence = named ? Confidence::observed : Confidence::inferred,
      .explanation = fmt::format("{} failed the reverse-path check {}: {}, and {} is {}", facts.packet_name(),
                                 facts.place(*drop), describe_way_back(*drop, back), sysctl_name(path),
                                 value ? std::to_string(*value) : "on"),
      .confirm = facts.command_in(drop->netns,
                                  "sysctl net.ipv4.conf.all.rp_filter " +
                                      shell_quote(sysctl_name("net/ipv4/conf/" + device + "/rp_filter"))),
      .fix = fmt::format("make routing symmetric, or set {}=0; systemd turns it on for new devices",
                         sysctl_name(path)),
      .evidence = {sysctl_evidence(path, value), {"link", {{"device", device}}}}};
  if (back) finding.evidence.push_back(back->evidence());
  if (unrouted_sender(facts))
    finding.fix = "the pod has lost its route: recreate it, and find what removed the route";
  return finding;
}

}  // namespace

const CauseRule kForwardingOff{
    "forwarding-off",
    "IP forwarding is off. Under Calico that also stops proxy ARP, so the query may never leave the pod.",
    "the sysctl and the device", "Set net.ipv4.ip_forward=1, and remove the file that overrides it.",
    forwarding_off};

const CauseRule kRpFilter{
    "rp-filter",
    "The reverse-path check dropped the packet, because the way back to its source is another device.",
    "the device, the way back, and the sysctl or rule",
    "Make routing symmetric, or relax rp_filter on that device.", rp_filter};

}  // namespace dnstrace::causes
