#include <fmt/core.h>

#include "diagnose/cause.h"

namespace dnstrace::causes {
namespace {

// The port by which the packet entered the datapath, if nothing was seen of it after that but its drop.
std::optional<Link> datapath_port(const Case& facts, const Fate& fate) {
  const auto before_drop = std::find_if(fate.path.rbegin(), fate.path.rend(),
                                        [](const Hop& hop) { return hop.step != Step::drop; });
  auto link = before_drop != fate.path.rend() ? facts.link_at(*before_drop) : std::nullopt;
  if (!link) return std::nullopt;
  if (before_drop->step == Step::transmit) return link->kind == "openvswitch" ? link : std::nullopt;
  const auto links = facts.node.links(before_drop->netns, before_drop->time);
  const Link* master = find_link(items(links), link->master);
  return !is_outbound(before_drop->step) && master != nullptr && master->kind == "openvswitch" ? link
                                                                                               : std::nullopt;
}

std::optional<Finding> find_ovs_drop(const Case& facts) {
  const Fate* fate = facts.last_fate();
  if (facts.outcome != Outcome::dropped || fate == nullptr || fate->filter) return std::nullopt;
  const Hop& last = fate->last();
  const bool upcall_failed = facts.drop_of(DropKind::open_vswitch_upcall) != nullptr;
  const bool seen = upcall_failed || facts.drop_of(DropKind::open_vswitch) != nullptr;
  // The daemon discards the first packet of a flow itself, and before Linux 6.6 the datapath reports no
  // drops.
  if (!seen && fate->end != Fate::End::vanished) return std::nullopt;
  const auto port = datapath_port(facts, *fate);
  if (!seen && !port) return std::nullopt;
  const std::string name = port ? port->name : std::string(last.device.view());
  const Tuple& tuple = last.tuple;
  const bool ipv6 = tuple.dst.address.is_ipv6();
  const std::string flow = fmt::format("in_port={0},{1}{2},{3}_src={4},{3}_dst={5},{1}_src={6},{1}_dst={7}",
                                       name, name_of(facts.journey.protocol), ipv6 ? "6" : "",
                                       ipv6 ? "ipv6" : "nw", tuple.src.address.to_string(),
                                       tuple.dst.address.to_string(), tuple.src.port, tuple.dst.port);
  Finding finding{
      .confidence = seen ? Confidence::observed : Confidence::inferred,
      .explanation = fmt::format("{} entered Open vSwitch by port {} {}, and ", facts.packet_name(), name,
                                 facts.place(last.netns)),
      .confirm = fmt::format("ovs-appctl -T 5 ofproto/trace \"$(ovs-vsctl -t 5 port-to-br {})\" {}",
                             shell_quote(name), shell_quote(flow)),
      .fix =
          "that command shows the OpenFlow rule that decides; if it is a NetworkPolicy's, allow the traffic "
          "there, and otherwise read the network plugin's log",
      .evidence = {{"open-vswitch",
                    {{"device", name},
                     {"dropped_by", text_or_null(upcall_failed ? "upcall"
                                                 : seen        ? "flow"
                                                               : "")},
                     {"flow", flow}}}}};
  if (upcall_failed) {
    finding.explanation +=
        "was dropped because it matched no flow in the kernel and ovs-vswitchd could not be asked";
    finding.confirm = "pgrep -a ovs-vswitchd";
    finding.fix = "start ovs-vswitchd; if it is running, it is stuck or overloaded, and its log says why";
  } else {
    finding.explanation += seen ? "a flow dropped it"
                                : "never came out: a flow dropped it, or ovs-vswitchd did not deal with it";
  }
  return finding;
}

}  // namespace

Cause ovs_drop() {
  return {
      .id = "ovs-drop",
      .rank = 2650,
      .meaning = "Open vSwitch's datapath dropped the packet: a flow says so, or the daemon did not take it.",
      .names = "the port, and whether a flow or a failed upcall did it",
      .usual_fix = "Find the flow with ovs-appctl ofproto/trace, or restart ovs-vswitchd.",
      .test = find_ovs_drop,
      .follows_restarts = true,
      .keeps_symptom = true};
}

}  // namespace dnstrace::causes
