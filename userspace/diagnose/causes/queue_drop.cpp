#include <fmt/core.h>

#include "diagnose/cause.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_queue_drop(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr) return std::nullopt;
  const std::string device(drop->device.view());
  if (drop->drop_kind == DropKind::backlog_full) {
    return Finding{
        .explanation = fmt::format("{} was dropped {}: the CPU's backlog of received packets was full",
                                   facts.packet_name(), facts.place(*drop)),
        .confirm = "cat /proc/net/softnet_stat",
        .fix = "raise net.core.netdev_max_backlog on the host, and look for what keeps that CPU busy",
        .evidence = {{"link", {{"device", device}, {"qdisc", "backlog"}}}}};
  }
  if (drop->drop_kind != DropKind::qdisc) return std::nullopt;
  const auto link = facts.link_at(*drop);
  if (!drop->has_reason && (!link || link->qdisc == "noqueue")) return std::nullopt;
  const std::string qdisc = link ? link->qdisc : "";
  return Finding{
      .confidence = confidence_in(*drop),
      .explanation = fmt::format("{} was dropped by the {}queue of {} {}", facts.packet_name(),
                                 qdisc.empty() ? "" : qdisc + " ", device, facts.place(drop->netns)),
      .confirm = facts.command_in(drop->netns, "tc -s qdisc show dev " + shell_quote(device)),
      .fix = "raise that qdisc's limit or rate, or remove it; a pod's bandwidth annotation adds one",
      .evidence = {{"link", {{"device", device}, {"qdisc", text_or_null(qdisc)}}}}};
}

}  // namespace

Cause queue_drop() {
  return {.id = "queue-drop",
          .rank = 2700,
          .meaning = "A qdisc or a CPU's backlog dropped the packet.",
          .names = "the device and the qdisc",
          .usual_fix = "Raise the queue's limit or rate.",
          .test = find_queue_drop};
}

}  // namespace dnstrace::causes
