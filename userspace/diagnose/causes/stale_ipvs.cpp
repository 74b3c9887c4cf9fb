#include <fmt/core.h>

#include "base/lists.h"
#include "dataplane/data_plane.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/background.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_stale_ipvs(const Case& facts) {
  const Journey& journey = facts.journey;
  if (!journey.request || journey.reply || !facts.got_no_answer() ||
      facts.service().balancer != Service::Balancer::ipvs)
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
  const ProxyTerms proxy = proxy_terms(facts.node, journey.start);
  return Finding{
      .confidence = Confidence::inferred,
      .explanation = fmt::format(
          "the client's port matched an IPVS flow to {}, which {} no longer uses ({}); the flow expires in "
          "{}, and each retry may renew it",
          flow->server.to_string(), name_service(facts.service(), journey.asked.dst),
          servers.empty() ? "it has no servers now" : "its servers now: " + list_briefly(names_of(servers)),
          format_duration(flow->expires)),
      .confirm = facts.command_in(passage->netns(), "ipvsadm -Lnc"),
      .fix = fmt::format("set net.ipv4.vs.expire_nodest_conn=1, and shorten {}'s {}; a client that uses a "
                         "new source port recovers at once",
                         proxy.name, proxy.ipvs_udp_timeout_option),
      .evidence = {{"ipvs",
                    {{"src", flow->asked.src.to_string()},
                     {"dst", flow->asked.dst.to_string()},
                     {"server", flow->server.to_string()},
                     {"expires_s", flow->expires / 1s}}}}};
}

}  // namespace

Cause stale_ipvs() {
  return {.id = "stale-ipvs",
          .rank = 300,
          .meaning =
              "An IPVS flow still points at a server that was removed, and a client that keeps its source "
              "port keeps matching it.",
          .names = "the flow, and the servers listed now",
          .usual_fix = "Set net.ipv4.vs.expire_nodest_conn=1 and shorten the UDP timeout.",
          .test = find_stale_ipvs};
}

}  // namespace dnstrace::causes
