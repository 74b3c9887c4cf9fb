#include "diagnose/evidence/firewall.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/evidence/deciding_rule.h"
#include "model/names.h"

namespace dnstrace {
namespace {

std::string describe_carrier(const TunnelType& tunnel) {
  std::vector<std::string> ports;
  for (const uint16_t port : tunnel.ports) {
    if (port != 0) ports.push_back(std::to_string(port));
  }
  return ports.empty() ? fmt::format("IP protocol {}", tunnel.protocol) : "UDP " + join(ports, " or ");
}

std::string describe_traffic(const Hop& hop, Protocol protocol) {
  if (hop.tunnel != Tunnel::none)
    return fmt::format("{} packets ({}) between the nodes", name_of(hop.tunnel),
                       describe_carrier(type_of(hop.tunnel)));
  if (hop.leg == Leg::reply)
    return fmt::format("replies from {} to {}", hop.tuple.src.to_string(), hop.tuple.dst.address.to_string());
  return fmt::format("{} from {} to {}", name_of(protocol), hop.tuple.src.address.to_string(),
                     hop.tuple.dst.to_string());
}

}  // namespace

std::optional<Finding> blame_firewall(const Case& facts, bool policy) {
  using enum RuleMeaning::Purpose;
  const DecidingRule* culprit = dropping_rule(facts);
  // A rule for a Service without endpoints may also catch packets that were never meant for the Service.
  if (culprit == nullptr || culprit->is_policy != policy ||
      !holds(std::array{firewall, no_endpoints, no_local_endpoints}, culprit->meaning.purpose))
    return std::nullopt;
  const Fate& fate = *facts.dropped();
  std::string ending = policy ? "; no rule accepted it" : "";
  if (const Hop* reject = fate.find_last(Step::reject))
    ending = fmt::format(", with ICMP {}", name_of(reject->rejection));
  return culprit->finding(
      facts, fmt::format("{}{}", culprit->account(facts), ending),
      fmt::format("accept {} {}", describe_traffic(fate.last(), facts.journey.protocol),
                  policy ? "in that chain; an accept in another table does not override it"
                         : "ahead of that rule, or remove the rule in the program that wrote it"));
}

}  // namespace dnstrace
