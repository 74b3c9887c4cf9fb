#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "model/names.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_wrong_mac(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr || !drop->has(Note::other_host)) return std::nullopt;
  // A bridge port takes every frame, so a drop there has another reason.
  if (drop->drop_kind != DropKind::other_host && drop->drop_kind != DropKind::ip_input) return std::nullopt;
  const auto link = facts.link_at(*drop);
  const std::string own = link ? name_of(link->mac) : "";
  // The frame got its address where the packet was last routed.
  NetnsId sender = 0;
  for (const Hop& hop : facts.dropped()->path) {
    if (hop.step == Step::send || hop.step == Step::forward) sender = hop.netns;
  }
  Finding finding{
      .explanation =
          fmt::format("{} was dropped {}: its frame was for {}, and that device has {}", facts.packet_name(),
                      facts.place(*drop), name_of(drop->mac), link ? own : "another address"),
      .confirm = facts.command_in(sender != 0 ? sender : drop->netns,
                                  sender != 0 ? "ip neigh show nud all" : "ip link show"),
      .fix = fmt::format("delete the neighbour entry for {} {}, and find what changed the MAC (systemd's "
                         "MACAddressPolicy can)",
                         name_of(drop->mac), sender != 0 ? facts.place(sender) : "on the sending node"),
      .evidence = {{"link",
                    {{"device", std::string(drop->device.view())},
                     {"mac", text_or_null(own)},
                     {"frame_mac", name_of(drop->mac)}}}}};
  const auto neighbours = sender != 0 ? facts.node.neighbours(sender, drop->time) : nullptr;
  const Neighbour* fixed = first_of(
      items(neighbours), [&](const Neighbour& each) { return each.is_permanent && each.mac == drop->mac; });
  if (link && link->is_tunnel()) {
    finding.fix = fmt::format(
        "restart the network plugin's agent {}, so that it announces the address that {} has now, and find "
        "what changed it (systemd's MACAddressPolicy can)",
        facts.place(drop->netns), link->name);
  } else if (fixed != nullptr) {
    finding.explanation += fmt::format("; the neighbour entry for {} {} is permanent",
                                       fixed->address.to_string(), facts.place(sender));
    finding.fix =
        "recreate the pod or correct that entry, and find what changed the MAC (systemd's MACAddressPolicy "
        "can)";
  }
  if (fixed != nullptr)
    finding.evidence.push_back({"neighbour", {{"address", fixed->address.to_string()}, {"device", {}}}});
  const auto links = facts.node.links(drop->netns, drop->time);
  const Link* bridge = first_of(
      items(links), [&](const Link& each) { return each.kind == "bridge" && each.mac == drop->mac; });
  if (bridge != nullptr && link && link->master == 0) {
    finding.explanation += fmt::format("; the frame was meant for bridge {}, of which {} is not a port",
                                       bridge->name, link->name);
    finding.confirm = facts.command_in(drop->netns, "bridge link show");
    finding.fix = fmt::format("put {} back on {}, or recreate the pod", link->name, bridge->name);
  }
  return finding;
}

}  // namespace

Cause wrong_mac() {
  return {.id = "wrong-mac",
          .rank = 2400,
          .meaning = "The frame was for another MAC address than the device's.",
          .names = "the device and both MACs",
          .usual_fix =
              "Delete the sender's stale neighbour entry. If a network plugin wrote it, have the plugin "
              "write it again.",
          .test = find_wrong_mac};
}

}  // namespace dnstrace::causes
