#include <fmt/core.h>

#include "base/lists.h"
#include "dataplane/data_plane.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/background.h"
#include "diagnose/evidence/deciding_rule.h"
#include "diagnose/evidence/wrong_turns.h"
#include "diagnose/prediction.h"

namespace dnstrace::causes {
namespace {

// Every cluster has the API server's Service on port 443.
bool is_among_services(const Case& facts, const RoutedExit& way) {
  constexpr uint16_t kApiPort = 443;
  const Endpoint& target = facts.journey.asked.dst;
  const unsigned enough =
      std::max(target.address.is_ipv6() ? 96U : 16U, way.route.gateway.shared_bits(target.address) + 1);
  const auto has_neighbour_on = [&](Protocol protocol, uint16_t port) {
    return any_of(facts.knowledge.services.addresses_on(way.exit.netns, target.address.is_ipv6(), protocol,
                                                        port, facts.journey.start - 5s),
                  [&](const Address& other) { return other.shared_bits(target.address) >= enough; });
  };
  return has_neighbour_on(Protocol::tcp, kApiPort) || has_neighbour_on(Protocol::udp, target.port);
}

// Why the untranslated address is taken for a Service's; empty if it is not.
std::string_view why_a_service(const Case& facts, const RoutedExit& way) {
  const Journey& journey = facts.journey;
  const Address& address = journey.asked.dst.address;
  if (holds(facts.settings.dns_services, address)) return "it is the cluster's DNS address";
  if (!facts.settings.cluster_names->name_at(address, ClusterNames::Owner::service).empty())
    return "the cluster file lists it as a Service";
  if (!facts.service().backends.empty()) return "the node has a rule for it now";
  if (facts.knowledge.history.was_translated(address)) return "it was translated earlier in this trace";
  if (!way.route.is_default() || is_dns_backend(facts, way.exit.netns, journey.asked.dst)) return {};
  const ResolverRole role = facts.node.resolver_role(journey.client_netns, journey.process.pid, address);
  if (role.of_cluster) return "the pod's resolv.conf names it as the cluster's DNS";
  if (role.of_kubelet && !role.of_node) return "it is the cluster's DNS address";
  if (facts.knowledge.history.backend_answered(address) || looks_like_pod(facts, way, address) ||
      asks_outside_resolver(facts, way))
    return {};
  const bool is_private =
      any_of(std::array{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"},
             [&](const char* range) { return Prefix::parse(range)->contains(address); });
  if (!is_private) return {};
  if (is_among_services(facts, way)) return "it lies among the node's other Services";
  return journey.dns.question && journey.dns.question->name.ends_with(".cluster.local")
             ? "the question is about a name in the cluster"
             : "";
}

// Adds the other DNS Services that the node knows, and the fix. `how` says what came of the missing rule.
Finding blame_missing_rule(const Case& facts, const Passage& passage, Finding finding, const std::string& how,
                           std::string_view why) {
  const Journey& journey = facts.journey;
  const Endpoint& target = journey.asked.dst;
  finding.evidence.insert(finding.evidence.begin(), service_evidence(target, facts.service()));
  const bool has_rule = !facts.service().backends.empty();
  bool only_over_udp = false;
  std::string_view map = facts.service().map;
  std::vector<std::string> others;
  for (const auto& [address, service] : facts.knowledge.services.on_port(
           passage.netns(), target.address.is_ipv6(), target.port, journey.start)) {
    only_over_udp |= address == target.address && journey.protocol == Protocol::tcp && !has_rule;
    if (map.empty() && !facts.service().exists()) map = service->map;
    if (address == target.address) continue;
    others.push_back(address.to_string() + (service->name.empty() ? "" : " (" + service->name + ")"));
    finding.evidence.push_back(service_evidence({address, target.port}, *service));
  }
  finding.explanation = fmt::format("{}: no Service rule translated it, though {}{}", how,
                                    only_over_udp ? "the node has a rule for it over UDP" : why,
                                    journey.kind == Kind::connection ? ""
                                    : others.empty()                 ? "; the node knows no other DNS Service"
                                                     : "; the node knows DNS at " + list_briefly(others));
  finding.confirm = facts.command_in(
      passage.netns(),
      "sh -c " + shell_quote(fmt::format(
                     "{{ nft list ruleset; ip{}tables-legacy-save; ipvsadm -Ln; }} 2>/dev/null | grep -F {}",
                     target.address.is_ipv6() ? "6" : "", target.address.to_string())));
  if (!map.empty()) finding.confirm = fmt::format("bpftool map dump name {}", map);
  const std::string_view proxy = proxy_terms(facts.node, journey.start).name;
  if (only_over_udp) {
    finding.fix = "add the TCP port to the Service";
  } else if (!map.empty()) {
    finding.fix = fmt::format(
        "the network plugin keeps this node's Services in a BPF map: check that the address is the DNS "
        "Service's, and read the log of the plugin's agent, and {}'s if that runs too",
        proxy);
  } else if (has_rule &&
             (passage.exit() != nullptr ? *passage.exit() : passage.last()).conntrack == Conntrack::none) {
    finding.fix =
        "conntrack did not track the packet, so NAT passed it by: look for a NOTRACK rule in the raw table, "
        "such as NodeLocal DNSCache leaves";
  } else if (target.address.is_link_local()) {
    finding.fix =
        "start NodeLocal DNSCache on this node, or correct the kubelet's clusterDNS and recreate the pod";
  } else if (has_rule || others.empty() || facts.knowledge.history.was_translated(target.address)) {
    finding.fix = fmt::format("repair {} on this node: its log says why the rule was missing", proxy);
  } else {
    finding.fix = fmt::format(
        "if that is the right DNS Service, correct the kubelet's clusterDNS and recreate the pod; otherwise "
        "read {}'s log",
        proxy);
  }
  return finding;
}

std::optional<Finding> find_no_service_rule(const Case& facts) {
  const Journey& journey = facts.journey;
  const std::string target = journey.asked.dst.to_string();
  if (const DecidingRule* guard = dropping_rule(facts, RuleMeaning::Purpose::no_such_service)) {
    return blame_missing_rule(facts, passages_of(*facts.dropped()).back(), guard->finding(facts, "", ""),
                              fmt::format("{}, still addressed to {}", guard->account(facts), target),
                              "that rule takes only Services' addresses");
  }
  if (facts.prediction != nullptr) {
    if (!facts.prediction->lacks_service_rule) return std::nullopt;
    return blame_missing_rule(facts, passages_of(*journey.request).back(), {},
                              fmt::format("{} stayed addressed to {}", facts.packet_name(), target),
                              "it is the cluster's DNS address");
  }
  if (journey.kind == Kind::probe || !journey.request || journey.reply || journey.client_netns == 0 ||
      facts.translated())
    return std::nullopt;
  const auto passage = facts.node_passage();
  if (!passage) return std::nullopt;
  const std::vector<RoutedExit> exits = suspect_exits(facts, *journey.request);
  const RoutedExit* way =
      first_of(exits, [&](const RoutedExit& each) { return each.exit.netns == passage->netns(); });
  if (way == nullptr) return std::nullopt;
  const std::string_view why = why_a_service(facts, *way);
  if (why.empty()) return std::nullopt;
  return blame_missing_rule(facts, *passage,
                            {.confidence = Confidence::inferred, .evidence = {way->route.evidence()}},
                            fmt::format("{} left on {} still addressed to {}", facts.packet_name(),
                                        way->exit.device.view(), target),
                            why);
}

}  // namespace

Cause no_service_rule() {
  return {.id = "no-service-rule",
          .rank = 600,
          .meaning =
              "A Service's address was not translated, and left the node or met the rule that guards the "
              "Service range: the Service proxy wrote no rule, or the pod was given the wrong address.",
          .names = "the address, and the DNS Services that the node does know",
          .usual_fix = "Repair the Service proxy, or correct the kubelet's clusterDNS and recreate the pods.",
          .test = find_no_service_rule,
          .judges_untraced = true,
          .follows_rule_changes = true,
          .follows_restarts = true};
}

}  // namespace dnstrace::causes
