#include <fmt/core.h>

#include <cerrno>

#include "dataplane/data_plane.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/background.h"
#include "diagnose/evidence/deciding_rule.h"

namespace dnstrace::causes {
namespace {

std::string ipvs_option(const Journey& journey) {
  return fmt::format("-{} {}", journey.protocol == Protocol::udp ? 'u' : 't',
                     shell_quote(journey.asked.dst.to_string()));
}

// A program that balances Services drops nothing then. It fails the client's call, or it turns the packet
// into an ICMP error as it comes in.
bool was_refused_by_program(const Case& facts) {
  const Journey& journey = facts.journey;
  const bool has_vanished =
      facts.outcome == Outcome::dropped && journey.request && journey.request->end == Fate::End::vanished;
  const auto passage = has_vanished ? facts.node_passage() : std::nullopt;
  const bool was_turned_back = passage && passage->exit() == nullptr;
  const auto& call = journey.failed_call;
  const bool may_be_refused = call && (call->is_refused_by_program() || call->error == EHOSTUNREACH);
  if (!was_turned_back && !may_be_refused) return false;
  const Service& service = facts.service();
  return service.balancer == Service::Balancer::program && service.complete && service.backends.empty();
}

std::optional<Finding> find_no_endpoints(const Case& facts) {
  if (facts.journey.reply || facts.translated()) return std::nullopt;
  const bool by_program = was_refused_by_program(facts);
  if (facts.dropped() == nullptr && !by_program) return std::nullopt;
  Service service = facts.service();
  Finding finding;
  std::string how = "IPVS refused " + std::string(facts.packet_name());
  bool only_local = service.only_local;
  if (by_program) {
    how = "the network plugin's BPF program refused " + std::string(facts.packet_name());
    finding.confidence = Confidence::inferred;
    finding.confirm = fmt::format("bpftool map dump name {}", service.map);
  } else if (const DecidingRule* culprit = dropping_rule(facts)) {
    only_local = culprit->meaning.purpose == RuleMeaning::Purpose::no_local_endpoints;
    if (!only_local && culprit->meaning.purpose != RuleMeaning::Purpose::no_endpoints) return std::nullopt;
    // The rule's own words hold even if an endpoint has come since.
    service.backends.clear();
    describe_service(culprit->table, {}, {culprit->rule.comment}, service);
    finding = culprit->finding(facts, "", "");
    how = culprit->account(facts);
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

}  // namespace

Cause no_endpoints() {
  return {.id = "no-endpoints",
          .rank = 400,
          .meaning =
              "The Service has no backend, so the Service proxy's iptables rule, nftables map or IPVS "
              "refused the packet, or a network plugin's BPF program did.",
          .names = "the Service, and the failing probes of its pods if they were seen",
          .usual_fix = "Find out why none of its pods is Ready. This is usually the second link of a chain.",
          .test = find_no_endpoints,
          .judges_untraced = true,
          .follows_rule_changes = true,
          .follows_restarts = true,
          .ignores_client_port = true,
          .culprit = Culprit::service};
}

}  // namespace dnstrace::causes
