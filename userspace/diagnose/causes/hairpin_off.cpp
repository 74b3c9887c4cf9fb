#include <fmt/core.h>

#include "diagnose/cause.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_hairpin_off(const Case& facts) {
  const Journey& journey = facts.journey;
  if (facts.outcome != Outcome::dropped || !journey.request || journey.reply || journey.request->filter)
    return std::nullopt;
  const auto passage = facts.node_passage();
  if (!passage || !facts.translated() || facts.backend().address != journey.asked.src.address)
    return std::nullopt;
  if (passage->netns() != journey.request->last().netns || passage->has(Step::forward)) return std::nullopt;
  const auto port = facts.link_at(passage->first());
  const auto bridge = port ? facts.bridge_of(passage->first(), *port) : std::nullopt;
  if (!bridge || port->hairpin != false) return std::nullopt;
  return Finding{
      .confidence = facts.dropped() != nullptr ? Confidence::observed : Confidence::inferred,
      .explanation = fmt::format("the Service chose the caller itself, {}, and bridge {} does not send a "
                                 "frame back out of port {}, whose hairpin mode is off",
                                 facts.backend().to_string(), bridge->name, port->name),
      .confirm = facts.command_in(passage->netns(), "bridge -d link show dev " + shell_quote(port->name)),
      .fix = "set hairpinMode to true in the CNI configuration, and recreate the pod",
      .evidence = {{"link", {{"device", port->name}, {"bridge", bridge->name}, {"hairpin", "off"}}}}};
}

}  // namespace

Cause hairpin_off() {
  return {.id = "hairpin-off",
          .rank = 1700,
          .meaning =
              "The Service chose the caller itself, and the bridge refused to send the frame back out of the "
              "port that it came in on.",
          .names = "the port",
          .usual_fix = "Set hairpinMode in the CNI configuration.",
          .test = find_hairpin_off};
}

}  // namespace dnstrace::causes
