// kube-proxy's part: a Service has no backend, no rule, or a flow that outlived its server.
#include <fmt/core.h>

#include "analysis/causes/astray.h"
#include "analysis/causes/background.h"
#include "analysis/causes/catalogue.h"
#include "analysis/causes/deciding_rule.h"
#include "base/lists.h"

namespace dnstrace::causes {
namespace {

std::string name_service(const Service& service, const Endpoint& address) {
  return service.name.empty() ? "the Service at " + address.to_string()
                              : fmt::format("Service {} ({})", service.name, address.to_string());
}

std::string ipvs_option(const Journey& journey) {
  return fmt::format("-{} {}", journey.protocol == Protocol::udp ? 'u' : 't',
                     shell_quote(journey.asked.dst.to_string()));
}

// IPVS discards a packet from inside a netfilter hook, with no rule involved.
bool dropped_by_ipvs(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  return drop != nullptr && drop->leg == Leg::request && !facts.translated() &&
         facts.service().mode == Service::Mode::ipvs &&
         (drop->function == "nf_hook_slow" || drop->function.starts_with("ip_vs")) &&
         !drop->has(Note::conntrack_full) && !drop->has(Note::clash);
}

std::optional<Finding> no_endpoints(const Case& facts) {
  if (facts.dropped() == nullptr || facts.journey.reply || facts.translated()) return std::nullopt;
  Service service = facts.service();
  Finding finding;
  std::string how = "IPVS refused " + std::string(facts.packet_name());
  bool only_local = false;
  if (const DecidingRule* culprit = dropping_rule(facts)) {
    only_local = contains(culprit->rule.comment, " has no local endpoints");
    const bool says_so = only_local || contains(culprit->rule.comment, " has no endpoints");
    if (!says_so &&
        !(holds(culprit->chains, "service-endpoints-check") &&
          (culprit->rule.chain == "reject-chain" || culprit->rule.chain == "service-endpoints-check"))) {
      return std::nullopt;
    }
    // The rule's own words hold even if an endpoint has come since.
    service.backends.clear();
    read_service_name({}, {says_so ? culprit->rule.comment : ""}, service);
    only_local |= !says_so && culprit->verdict == "drop";
    finding = culprit->finding(facts, "", "");
    how = culprit->account(facts);
    if (!says_so && culprit->table.name == "kube-proxy") {
      finding.confirm =
          facts.command_in(culprit->netns, fmt::format("nft list map {} kube-proxy no-endpoint-services",
                                                       culprit->table.family == kFamilyIpv6 ? "ip6" : "ip"));
    }
  } else if (dropped_by_ipvs(facts) && service.backends.empty()) {
    finding.confirm =
        facts.command_in(facts.dropped()->last().netns, "ipvsadm -Ln " + ipvs_option(facts.journey));
  } else {
    return std::nullopt;
  }
  finding.explanation =
      fmt::format("{} has no endpoints{}: {}", name_service(service, facts.journey.asked.dst),
                  only_local ? " on this node" : "", how);
  finding.fix = only_local
                    ? "run one of its pods on this node, or set its traffic policy to Cluster"
                    : "find out why none of its pods is Ready; trace on their nodes to see their probes";
  finding.evidence.push_back(service_evidence(facts.journey.asked.dst, service));
  return finding;
}

std::optional<Finding> stale_ipvs(const Case& facts) {
  const Journey& journey = facts.journey;
  if (!journey.request || journey.reply || !facts.got_no_answer() ||
      facts.service().mode != Service::Mode::ipvs)
    return std::nullopt;
  const auto passage = facts.node_passage();
  const std::vector<Endpoint>& servers = facts.service().backends;
  if (!passage || (facts.translated() ? holds(servers, facts.backend()) : !dropped_by_ipvs(facts)))
    return std::nullopt;
  // A flow that began with this query chose a server that was listed then.
  if (facts.translated() && (journey.protocol == Protocol::tcp || facts.used_old_entry(*passage) == false))
    return std::nullopt;
  const auto flows = facts.node.ipvs_flows(passage->netns(), journey.start);
  const IpvsFlow* flow = first_of(items(flows), [&](const IpvsFlow& each) {
    return each.protocol == journey.protocol && each.asked == passage->first().tuple;
  });
  if (flow == nullptr || holds(servers, flow->server)) return std::nullopt;
  return Finding{
      .confidence = Confidence::inferred,
      .explanation = fmt::format(
          "the client's port matched an IPVS flow to {}, which {} no longer uses ({}); the flow expires in "
          "{}, and each retry may renew it",
          flow->server.to_string(), name_service(facts.service(), journey.asked.dst),
          servers.empty() ? "it has no servers now" : "its servers now: " + list_briefly(names_of(servers)),
          format_duration(flow->expires)),
      .confirm = facts.command_in(passage->netns(), "ipvsadm -Lnc"),
      .fix =
          "set net.ipv4.vs.expire_nodest_conn=1, and shorten kube-proxy's --ipvs-udp-timeout; a client that "
          "uses a new source port recovers at once",
      .evidence = {{"ipvs",
                    {{"src", flow->asked.src.to_string()},
                     {"dst", flow->asked.dst.to_string()},
                     {"server", flow->server.to_string()},
                     {"expires_s", flow->expires / 1s}}}}};
}

// Every cluster has the API server's Service on port 443.
bool is_among_services(const Case& facts, const Turn& turn) {
  constexpr uint16_t kApiPort = 443;
  const Endpoint& target = facts.journey.asked.dst;
  const unsigned enough =
      std::max(target.address.is_ipv6() ? 96U : 16U, turn.route.gateway.shared_bits(target.address) + 1);
  const auto has_neighbour_on = [&](Protocol protocol, uint16_t port) {
    return any_of(facts.knowledge.services.addresses_on(turn.exit.netns, target.address.is_ipv6(), protocol,
                                                        port, facts.journey.start - 5s),
                  [&](const Address& other) { return other.shared_bits(target.address) >= enough; });
  };
  return has_neighbour_on(Protocol::tcp, kApiPort) || has_neighbour_on(Protocol::udp, target.port);
}

// Why the untranslated address is taken for a Service's; empty if it is not.
std::string_view why_a_service(const Case& facts, const Turn& turn) {
  const Journey& journey = facts.journey;
  const Address& address = journey.asked.dst.address;
  if (holds(facts.settings.dns_services, address)) return "it is the cluster's DNS address";
  if (!facts.service().backends.empty()) return "the node has a rule for it now";
  if (facts.knowledge.history.was_translated(address)) return "it was translated earlier in this trace";
  if (!turn.route.is_default() || is_dns_backend(facts, turn.exit.netns, journey.asked.dst)) return {};
  const ResolverRole role = facts.node.resolver_role(journey.client_netns, journey.process.pid, address);
  if (role.of_cluster) return "the pod's resolv.conf names it as the cluster's DNS";
  if (role.of_kubelet && !role.of_node) return "it is the cluster's DNS address";
  if (facts.knowledge.history.backend_answered(address) || looks_like_pod(facts, turn, address) ||
      asks_outside_resolver(facts, turn))
    return {};
  const bool is_private =
      any_of(std::array{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"},
             [&](const char* range) { return Prefix::parse(range)->contains(address); });
  if (!is_private) return {};
  if (is_among_services(facts, turn)) return "it lies among the node's other Services";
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
  std::vector<std::string> others;
  for (const auto& [address, service] : facts.knowledge.services.on_port(
           passage.netns(), target.address.is_ipv6(), target.port, journey.start)) {
    only_over_udp |= address == target.address && journey.protocol == Protocol::tcp && !has_rule;
    if (address == target.address) continue;
    others.push_back(address.to_string() + (service->name.empty() ? "" : " (" + service->name + ")"));
    finding.evidence.push_back(service_evidence({address, target.port}, *service));
  }
  finding.explanation = fmt::format("{}: no Service rule translated it, though {}; {}", how,
                                    only_over_udp ? "the node has a rule for it over UDP" : why,
                                    others.empty() ? "the node knows no other DNS Service"
                                                   : "the node knows DNS at " + list_briefly(others));
  finding.confirm = facts.command_in(
      passage.netns(),
      "sh -c " + shell_quote(fmt::format(
                     "{{ nft list ruleset; ip{}tables-legacy-save; ipvsadm -Ln; }} 2>/dev/null | grep -F {}",
                     target.address.is_ipv6() ? "6" : "", target.address.to_string())));
  if (only_over_udp) {
    finding.fix = "add the TCP port to the Service";
  } else if (has_rule &&
             (passage.exit() != nullptr ? *passage.exit() : passage.last()).conntrack == Conntrack::none) {
    finding.fix =
        "conntrack did not track the packet, so NAT passed it by: look for a NOTRACK rule in the raw table, "
        "such as NodeLocal DNSCache leaves";
  } else if (target.address.is_link_local()) {
    finding.fix =
        "start NodeLocal DNSCache on this node, or correct the kubelet's clusterDNS and recreate the pod";
  } else if (has_rule || others.empty() || facts.knowledge.history.was_translated(target.address)) {
    finding.fix = "repair kube-proxy on this node: its log says why the rule was missing";
  } else {
    finding.fix =
        "if that is the right DNS Service, correct the kubelet's clusterDNS and recreate the pod; otherwise "
        "read kube-proxy's log";
  }
  return finding;
}

std::optional<Finding> no_service_rule(const Case& facts) {
  const Journey& journey = facts.journey;
  const std::string target = journey.asked.dst.to_string();
  if (const DecidingRule* guard = dropping_rule(facts, RuleMeaning::no_such_service)) {
    return blame_missing_rule(facts, passages_of(*facts.dropped()).back(), guard->finding(facts, "", ""),
                              fmt::format("{}, still addressed to {}", guard->account(facts), target),
                              "that rule takes only Services' addresses");
  }
  if (journey.kind != Kind::dns || !journey.request || journey.reply || journey.client_netns == 0 ||
      facts.translated())
    return std::nullopt;
  const auto passage = facts.node_passage();
  if (!passage) return std::nullopt;
  const std::vector<Turn> turns = doubtful_turns(facts, *journey.request);
  const Turn* turn = first_of(turns, [&](const Turn& each) { return each.exit.netns == passage->netns(); });
  if (turn == nullptr) return std::nullopt;
  const std::string_view why = why_a_service(facts, *turn);
  if (why.empty()) return std::nullopt;
  return blame_missing_rule(facts, *passage,
                            {.confidence = Confidence::inferred, .evidence = {turn->route.evidence()}},
                            fmt::format("{} left on {} still addressed to {}", facts.packet_name(),
                                        turn->exit.device.view(), target),
                            why);
}

}  // namespace

const CauseRule kNoEndpoints{
    "no-endpoints",
    "The Service has no backend, so kube-proxy's iptables rule, nftables map or IPVS refused the packet.",
    "the Service, and the failing probes of its pods if they were seen",
    "Find out why none of its pods is Ready. This is usually the second link of a chain.", no_endpoints};

const CauseRule kStaleIpvs{"stale-ipvs",
                           "An IPVS flow still points at a server that was removed, and a client that keeps "
                           "its source port keeps matching it.",
                           "the flow, and the servers listed now",
                           "Set net.ipv4.vs.expire_nodest_conn=1 and shorten the UDP timeout.", stale_ipvs};

const CauseRule kNoServiceRule{
    "no-service-rule",
    "A Service's address was not translated, and left the node or met the rule that guards the Service "
    "range: "
    "kube-proxy wrote no rule, or the pod was given the wrong address.",
    "the address, and the DNS Services that the node does know",
    "Repair kube-proxy, or correct the kubelet's clusterDNS and recreate the pods.", no_service_rule};

}  // namespace dnstrace::causes
