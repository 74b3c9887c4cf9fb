#include "diagnose/evidence/firewall.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/evidence/companions.h"
#include "diagnose/evidence/encryption.h"
#include "model/names.h"

namespace dnstrace {
namespace {

std::string describe_carrier(const Case& facts, const Hop& hop) {
  const TunnelType tunnel = type_of(hop.tunnel);
  std::vector<std::string> ports;
  const auto links = facts.node.links(hop.netns, hop.time);
  for (const Link& link : items(links)) {
    if (link.kind == tunnel.name && link.udp_port != 0) add_once(ports, std::to_string(link.udp_port));
  }
  const bool has_device = !ports.empty();
  for (const uint16_t port : tunnel.ports) {
    if (port != 0 && !has_device) ports.push_back(std::to_string(port));
  }
  return ports.empty() ? fmt::format("IP protocol {}", tunnel.protocol) : "UDP " + join(ports, " or ");
}

std::string describe_traffic(const Case& facts, const Hop& hop) {
  for (const Hop& earlier :
       is_encrypted(hop.tunnel) ? std::span(facts.dropped()->path) : std::span<const Hop>()) {
    if (const auto way = earlier.step == Step::transmit ? encrypted_way(facts, earlier) : std::nullopt)
      return fmt::format("{} packets ({}) between the nodes", way->name(), way->carrier());
  }
  if (is_encrypted(hop.tunnel)) return "the encrypted packets between the nodes";
  if (hop.tunnel != Tunnel::none)
    return fmt::format("{} packets ({}) between the nodes", name_of(hop.tunnel),
                       describe_carrier(facts, hop));
  if (hop.leg == Leg::reply)
    return fmt::format("replies from {} to {}", hop.tuple.src.to_string(), hop.tuple.dst.address.to_string());
  return fmt::format("{} from {} to {}", name_of(facts.journey.protocol), hop.tuple.src.address.to_string(),
                     hop.tuple.dst.to_string());
}

std::string fix_by_accepting(const std::string& traffic, bool policy) {
  return fmt::format("accept {} {}", traffic,
                     policy ? "in that chain; an accept in another table does not override it"
                            : "ahead of that rule, or remove the rule in the program that wrote it");
}

std::optional<Finding> blame_for_companion(const Case& facts, bool policy) {
  const LostCompanion* lost = lost_companion(facts);
  if (lost == nullptr || lost->rule.is_policy != policy) return std::nullopt;
  Finding finding = lost->rule.finding(
      facts,
      fmt::format("{}{}{} is dropped {} by {}", lost->effect, lost->effect.empty() ? "" : ", and ",
                  lost->packet, facts.place(lost->rule.netns), lost->rule.describe()),
      fix_by_accepting(lost->traffic, policy));
  finding.symptom = lost->symptom;
  return finding;
}

}  // namespace

std::optional<Finding> blame_firewall(const Case& facts, bool policy) {
  using enum RuleMeaning::Purpose;
  const DecidingRule* culprit = dropping_rule(facts);
  if (culprit == nullptr) return blame_for_companion(facts, policy);
  // A rule for a Service without endpoints may also catch packets that were never meant for the Service.
  if (culprit->is_policy != policy ||
      !holds(std::array{firewall, no_endpoints, no_local_endpoints, invalid_packet, mesh_redirect},
             culprit->meaning.purpose))
    return std::nullopt;
  const Fate& fate = *facts.dropped();
  std::string ending = policy ? "; no rule accepted it" : "";
  if (const Hop* reject = fate.find_last(Step::reject))
    ending = fmt::format(", with ICMP {}", name_of(reject->rejection));
  return culprit->finding(facts, fmt::format("{}{}", culprit->account(facts), ending),
                          fix_by_accepting(describe_traffic(facts, fate.last()), policy));
}

}  // namespace dnstrace
