#include "api/public_forms.h"

#include "model/dns_answers.h"
#include "model/names.h"

namespace dnstrace {
namespace {

std::string text_of(const Address& address) {
  return address.is_unspecified() ? "" : address.to_string();
}

TracedExchange::End end_of(const Party& party) {
  return {text_of(party.endpoint.address), party.endpoint.port, party.pod, party.service};
}

}  // namespace

TraceTotals public_totals(const Summary& summary) {
  return {summary.exchanges(),       summary.failed,    summary.ignored, summary.lost_events,
          summary.is_inconclusive(), summary.not_seen()};
}

std::chrono::system_clock::time_point PublicForms::wall_time(Time time) const {
  return std::chrono::system_clock::time_point(time.time_since_epoch() + settings_.wall_offset());
}

std::string PublicForms::node_or_own(std::string_view node) const {
  return node.empty() ? settings_.node : std::string(node);
}

TracedExchange PublicForms::brief(const Exchange& exchange) {
  const Finding finding = exchange.finding.value_or(Finding());
  return {exchange.id,
          wall_time(exchange.start),
          exchange.latency,
          std::string(name_of(exchange.kind)),
          std::string(name_of(exchange.outcome)),
          exchange.dns.question ? exchange.dns.question->name : "",
          end_of(exchange.client),
          end_of(exchange.target),
          end_of(exchange.backend),
          std::string(finding.cause),
          std::string(exchange.failed() ? name_of(finding.confidence) : ""),
          finding.explanation,
          finding.confirm,
          finding.fix,
          exchange.ignored,
          json_.exchange(exchange)};
}

TracedHop PublicForms::of(const Exchange& exchange, const Hop& hop) const {
  const Party* party = exchange.party_at(hop);
  const Place* place = exchange.place_of(hop);
  return {hop.time - exchange.start,
          std::string(name_of(hop.step)),
          std::string(name_of(hop.leg)),
          node_or_own(exchange.node_of(hop)),
          hop.netns,
          party != nullptr   ? party->pod
          : place != nullptr ? place->pod
                             : "",
          std::string(hop.device.view()),
          std::string(hop.function),
          std::string(hop.reason),
          hop.tuple.src.to_string(),
          hop.tuple.dst.to_string(),
          hop.mark,
          std::string(name_of(hop.conntrack)),
          std::string(name_of(hop.tunnel)),
          text_of(hop.via)};
}

DetailedExchange PublicForms::of(const Exchange& exchange) {
  const DnsDetails& dns = exchange.dns;
  DetailedExchange detailed{
      brief(exchange), node_or_own(exchange.node_of({})), std::string(name_of(exchange.protocol)),
      dns.question ? dns_type_name(dns.question->type) : "", dns.rcode ? dns_rcode_name(*dns.rcode) : ""};
  for (const DnsRecord& record : answers_in(dns.reply))
    detailed.answers.push_back({record.name, dns_type_name(record.type), record.ttl, record.data});
  detailed.incident = exchange.incident;
  detailed.caused_by = exchange.caused_by;
  for (const Hop& hop : exchange.hops) detailed.path.push_back(of(exchange, hop));
  if (!exchange.finding) return detailed;
  detailed.symptom = exchange.finding->symptom;
  for (const Evidence& evidence : exchange.finding->evidence) {
    TracedEvidence& item = detailed.evidence.emplace_back(TracedEvidence{std::string(evidence.kind)});
    for (const auto& [name, value] : evidence.fields) item.fields.emplace(name, value);
  }
  return detailed;
}

TracedChange PublicForms::of(const NodeChange& change) const {
  return {change.id,
          wall_time(change.time),
          node_or_own(change.node),
          change.netns,
          std::string(change.object),
          std::string(change.action),
          change.detail,
          change.routine};
}

TracedIncident PublicForms::of(const Incident& incident) {
  TracedIncident traced{incident.id,
                        incident.is_open() ? "open" : "resolved",
                        incident.is_ignored(),
                        of(incident.root),
                        wall_time(incident.first),
                        wall_time(incident.last),
                        incident.is_open() ? std::nullopt : std::optional(wall_time(incident.ended)),
                        incident.merged_into,
                        incident.exchanges};
  traced.root.incident = incident.id;
  for (const auto& [cause, count] : incident.symptoms) traced.symptoms.emplace(cause, count);
  for (const Party& client : incident.clients) traced.clients.push_back(end_of(client));
  for (const NodeChange& change : incident.began_after) traced.began_after.push_back(of(change));
  for (const NodeChange& change : incident.ended_after) traced.ended_after.push_back(of(change));
  return traced;
}

Conclusion PublicForms::of(const Summary& summary) {
  Conclusion conclusion{public_totals(summary), {}, summary.unmet_expectations(), summary.advice};
  for (const Incident& incident : summary.incidents) conclusion.incidents.push_back(of(incident));
  return conclusion;
}

}  // namespace dnstrace
