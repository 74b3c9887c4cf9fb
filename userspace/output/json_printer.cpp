#include "output/json_printer.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "model/dns_answers.h"
#include "model/names.h"
#include "output/words.h"

namespace dnstrace {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;
constexpr size_t kMostFields = 32;

struct Field {
  std::string_view name;
  mutable Json value;
};

// The library's own braces and update() copy each value several times, which an outage makes costly.
void add(Json& json, std::initializer_list<Field> fields) {
  auto& members = json.get_ref<Json::object_t&>();
  members.reserve(members.size() + fields.size());
  for (const Field& field : fields) members.emplace_back(field.name, std::move(field.value));
}

// `room` is for all the fields that it will have, since an object that grows is copied whole.
Json object(std::initializer_list<Field> fields, size_t room = 0) {
  Json json = Json::object();
  json.get_ref<Json::object_t&>().reserve(room);
  add(json, fields);
  return json;
}

Json or_null(std::string_view text) {
  return text.empty() ? Json() : Json(text);
}

Json or_null(uint64_t number) {
  return number == 0 ? Json() : Json(number);
}

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const Address& address) {
  return address.is_unspecified() ? Json() : Json(address.to_string());
}

Json micros_or_null(const std::optional<Duration>& duration) {
  return duration ? Json(microseconds(*duration)) : Json();
}

Json record(const JsonPrinter::Settings& settings, std::string_view type, Time time,
            std::string_view node = {}) {
  return object({{"schema", kSchema},
                 {"type", type},
                 {"node", node.empty() ? settings.node : node},
                 {"time", rfc3339(time + settings.wall_offset())}},
                kMostFields);
}

// ASCII only, so that a terminal cannot be driven through it; invalid UTF-8 becomes U+FFFD.
std::string line_of(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

Json party_json(const Party& party) {
  return object({{"address", or_null(party.endpoint.address)},
                 {"port", or_null(party.endpoint.port)},
                 {"netns", or_null(party.netns)},
                 {"pod", or_null(party.pod)},
                 {"process", or_null(party.process)},
                 {"service", or_null(party.service)}});
}

Json answers_json(const std::string& reply) {
  if (reply.empty()) return {};
  Json answers = Json::array();
  for (const DnsRecord& record : answers_in(reply)) {
    answers.push_back(object({{"name", record.name},
                              {"type", dns_type_name(record.type)},
                              {"ttl", record.ttl},
                              {"data", or_null(record.data)}}));
  }
  return answers;
}

Json dns_json(const Exchange& exchange) {
  const DnsDetails& dns = exchange.dns;
  return object({{"name", dns.question ? Json(dns.question->name) : Json()},
                 {"type", dns.question ? Json(dns_type_name(dns.question->type)) : Json()},
                 {"id", or_null(dns.id)},
                 {"transport", name_of(exchange.protocol)},
                 {"rcode", dns.rcode ? Json(dns_rcode_name(*dns.rcode)) : Json()},
                 {"answers", answers_json(dns.reply)}});
}

std::string_view node_of(const Exchange& exchange) {
  return exchange.nodes.empty() ? std::string_view() : exchange.nodes.front();
}

void add_place(Json& json, const Exchange& exchange, const Hop& hop) {
  const Party* party = exchange.party_at(hop);
  const Place* place = exchange.place_of(hop);
  add(json, {{"leg", name_of(hop.leg)},
             {"netns", or_null(hop.netns)},
             {"pod", party != nullptr   ? or_null(party->pod)
                     : place != nullptr ? or_null(place->pod)
                                        : Json()},
             {"process", party != nullptr ? or_null(party->process) : Json()},
             {"device", or_null(hop.device.view())},
             {"function", or_null(hop.function)},
             {"reason", or_null(hop.reason)}});
  if (exchange.nodes.size() > 1) json["node"] = exchange.nodes.at(hop.node);
}

Json place_json(const Exchange& exchange, const Hop& hop) {
  Json json = Json::object();
  add_place(json, exchange, hop);
  return json;
}

Json hops_json(const Exchange& exchange) {
  Json hops = Json::array();
  for (const Hop& hop : exchange.hops) {
    Json& item = hops.emplace_back(object(
        {{"offset_us", microseconds(hop.time - exchange.start)}, {"step", name_of(hop.step)}}, kMostFields));
    add_place(item, exchange, hop);
    add(item, {{"src", hop.tuple.src.to_string()},
               {"dst", hop.tuple.dst.to_string()},
               {"mark", hop.mark},
               {"conntrack", or_null(name_of(hop.conntrack))},
               {"tunnel", or_null(name_of(hop.tunnel))},
               {"via", or_null(hop.via)}});
  }
  return hops;
}

Json evidence_json(const Exchange& exchange) {
  Json items = Json::array();
  if (!exchange.finding) return items;
  for (const Evidence& evidence : exchange.finding->evidence) {
    Json& item = items.emplace_back(object({{"kind", evidence.kind}}, 1 + evidence.fields.size()));
    for (const auto& [name, value] : evidence.fields) {
      Json& field = item[std::string(name)];
      if (const auto* number = std::get_if<int64_t>(&value)) field = *number;
      if (const auto* text = std::get_if<std::string>(&value)) field = *text;
      if (const auto* list = std::get_if<std::vector<std::string>>(&value)) field = *list;
    }
  }
  return items;
}

Json addresses_json(const std::vector<Address>& addresses) {
  Json list = Json::array();
  for (const Address& address : addresses) list.push_back(address.to_string());
  return list;
}

Json ids_json(const std::vector<NodeChange>& changes) {
  Json ids = Json::array();
  for (const NodeChange& change : changes) ids.push_back(change.id);
  return ids;
}

void add_incident(Json& json, const Incident& incident, Duration wall_offset) {
  constexpr auto kEndings = std::to_array<std::string_view>({"", "answered", "quiet", "merged"});
  const Finding& finding = incident.finding();
  Json symptoms = Json::object();
  for (const auto& [cause, count] : incident.symptoms) symptoms[std::string(cause)] = count;
  Json clients = Json::array();
  for (const Party& client : incident.clients) clients.push_back(party_json(client));
  add(json, {{"id", incident.id},
             {"state", incident.is_open() ? "open" : "resolved"},
             {"cause", finding.cause},
             {"confidence", name_of(finding.confidence)},
             {"ignored", incident.is_ignored()},
             {"explanation", finding.explanation},
             {"confirm", finding.confirm},
             {"fix", finding.fix},
             {"evidence", evidence_json(incident.root)},
             {"first", rfc3339(incident.first + wall_offset)},
             {"last", rfc3339(incident.last + wall_offset)},
             {"exchanges", incident.exchanges},
             {"symptoms", symptoms},
             {"clients", clients},
             {"more_clients", incident.more_clients},
             {"example", incident.root.id},
             {"after", ids_json(incident.is_open() ? incident.began_after : incident.ended_after)},
             {"began_after", ids_json(incident.began_after)},
             {"ended", incident.is_open() ? Json() : Json(rfc3339(incident.ended + wall_offset))},
             {"ended_by", or_null(kEndings.at(static_cast<size_t>(incident.end)))},
             {"merged_into", or_null(incident.merged_into)},
             {"relapses", incident.relapses}});
}

Json summary_json(const JsonPrinter::Settings& settings, const Summary& summary, Time now) {
  Json incidents = Json::array();
  for (const Incident& incident : summary.incidents) {
    Json& item = incidents.emplace_back(object({}, kMostFields));
    const std::string_view node = incident.root.node_of(incident.root.where);
    add(item, {{"node", node.empty() ? settings.node : node}});
    add_incident(item, incident, settings.wall_offset());
  }
  Json expected = Json::array();
  for (const auto& [failure, count] : summary.expectations)
    expected.push_back(
        {{"cause", failure.cause}, {"namespace", or_null(failure.pod_namespace)}, {"count", count}});
  Json outcomes = Json::object();
  for (const auto& [outcome, count] : summary.outcomes) outcomes[std::string(name_of(outcome))] = count;
  Json rcodes = Json::object();
  for (const auto& [rcode, count] : summary.rcodes) rcodes[dns_rcode_name(rcode)] = count;
  Json causes = Json::object();
  for (const auto& [cause, totals] : summary.causes) causes[std::string(cause)] = totals.count;
  Json backends = Json::array();
  for (const auto& [key, totals] : summary.backends) {
    backends.push_back({{"kind", name_of(key.first)},
                        {"address", key.second.address.to_string()},
                        {"port", key.second.port},
                        {"pod", or_null(totals.pod)},
                        {"next_hop", or_null(totals.next_hop)},
                        {"exchanges", totals.exchanges},
                        {"answered", totals.answered},
                        {"bad_answers", totals.bad_answers},
                        {"p50_us", micros_or_null(totals.latencies.percentile(50))},
                        {"p99_us", micros_or_null(totals.latencies.percentile(99))}});
  }
  Json next_hops = Json::array();
  for (const auto& [address, totals] : summary.next_hops()) {
    next_hops.push_back({{"address", address.to_string()},
                         {"backends", totals.backends},
                         {"exchanges", totals.exchanges},
                         {"answered", totals.answered}});
  }
  Json json = record(settings, "summary", now);
  add(json, {{"incidents", incidents},
             {"duration_us", microseconds(summary.elapsed)},
             {"exchanges", summary.exchanges()},
             {"failed", summary.failed},
             {"ignored", summary.ignored},
             {"outcomes", outcomes},
             {"rcodes", rcodes},
             {"causes", causes},
             {"backends", backends},
             {"next_hops", next_hops},
             {"lost_events", summary.lost_events},
             {"blind_spots", summary.not_seen()},
             {"advice", summary.advice},
             {"expected", expected},
             {"command_status", or_null(summary.command_status)},
             {"inconclusive", summary.is_inconclusive()}});
  return json;
}

}  // namespace

std::string JsonPrinter::exchange(const Exchange& exchange) {
  // A `repeat` record counts towards the summary's failures.
  if (!settings_.folds || !exchange.failed() || exchange.kind == Kind::connection)
    return exchange_line(exchange);
  if (folds_.absorb(exchange)) return {};
  return repeat_lines(folds_.begin(exchange)) + exchange_line(exchange);
}

std::string JsonPrinter::repeat_lines(const std::vector<Folds::Repeats>& due) const {
  std::string text;
  for (const auto& [of, count, first, last] : due) {
    Json json = record(settings_, "repeat", last, node_of(of));
    add(json, {{"of", of.id},
               {"count", count},
               {"since", rfc3339(first + settings_.wall_offset())},
               {"kind", name_of(of.kind)},
               {"outcome", name_of(of.outcome)},
               {"cause", of.cause()},
               {"symptom", or_null(of.finding ? of.finding->symptom : "")},
               {"ignored", of.ignored},
               {"incident", or_null(of.incident)},
               {"client", party_json(of.client)},
               {"target", party_json(of.target)},
               {"backend", party_json(of.backend)}});
    json["client"]["port"] = nullptr;
    text += line_of(json);
  }
  return text;
}

std::string JsonPrinter::tick(Time now, const Summary& /*so_far*/) {
  return repeat_lines(folds_.take_due(now));
}

std::string JsonPrinter::exchange_line(const Exchange& exchange) const {
  const Finding none;
  const Finding& finding = exchange.finding ? *exchange.finding : none;
  // Without a cause, the outcome was seen, unless it is that nothing is known.
  const bool unknown = exchange.outcome == Outcome::unknown;
  const bool is_dns = exchange.kind == Kind::dns;
  Json json = record(settings_, exchange.kind == Kind::connection ? "connection" : "exchange", exchange.start,
                     node_of(exchange));
  add(json, {
                {"kind", name_of(exchange.kind)},
                {"id", exchange.id},
                {"retry_of", or_null(exchange.retry_of)},
                {"caused_by", exchange.caused_by},
                {"incident", or_null(exchange.incident)},
                {"latency_us", micros_or_null(exchange.latency)},
                {"outcome", name_of(exchange.outcome)},
                {"cause", or_null(finding.cause)},
                {"symptom", or_null(finding.symptom)},
                {"confidence", unknown ? Json() : Json(name_of(finding.confidence))},
                {"ignored", exchange.ignored},
                {"explanation", or_null(finding.explanation)},
                {"confirm", or_null(finding.confirm)},
                {"fix", or_null(finding.fix)},
                {"client", party_json(exchange.client)},
                {"target", party_json(exchange.target)},
                {"backend", party_json(exchange.backend)},
                {"dns", is_dns ? dns_json(exchange) : Json()},
                {"probe", exchange.kind != Kind::probe ? Json()
                                                       : Json{{"path", or_null(exchange.probe.path)},
                                                              {"status", or_null(exchange.probe.status)}}},
                {"where", place_json(exchange, exchange.where)},
                {"evidence", evidence_json(exchange)},
                {"unknown_because", exchange.doubt == Doubt::none ? Json() : Json(name_of(exchange.doubt))},
            });
  if (exchange.failed() || unknown || settings_.all_hops) json["hops"] = hops_json(exchange);
  if (exchange.on_standby) json["standby"] = true;
  if (!exchange.stack.empty()) json["stack"] = exchange.stack;
  for (size_t i = 0; i < exchange.joined.size(); i++)
    json["joined"].push_back({{"node", exchange.nodes.at(i + 1)}, {"id", exchange.joined[i]}});
  return line_of(json);
}

std::string JsonPrinter::change(const NodeChange& change) {
  if (change.object == kStandbyObject) {
    Json json = record(settings_, "standby", change.time, change.node);
    add(json, {{"state", change.action}, {"after", change.detail}});
    return line_of(json);
  }
  Json json = record(settings_, "node-change", change.time, change.node);
  add(json, {{"id", change.id},
             {"object", change.object},
             {"action", change.action},
             {"netns", or_null(change.netns)},
             {"detail", change.detail},
             {"routine", change.routine}});
  return line_of(json);
}

std::string JsonPrinter::recovery(const Recovery& recovery) {
  Json json = record(settings_, "recovery", recovery.time, node_of(recovery.failure));
  add(json, {{"from", recovery.failure.finding->cause},
             {"failures", recovery.failures},
             {"client", party_json(recovery.failure.client)},
             {"target", party_json(recovery.failure.target)},
             {"after", ids_json(recovery.changes)}});
  return repeat_lines(folds_.end(recovery)) + line_of(json);
}

std::string JsonPrinter::incident(const Incident& incident) {
  const Time opened = incident.relapses == 0 ? incident.first : incident.last;
  Json json = record(settings_, "incident", incident.is_open() ? opened : incident.ended,
                     incident.root.node_of(incident.root.where));
  add_incident(json, incident, settings_.wall_offset());
  return (incident.is_open() ? "" : repeat_lines(folds_.end(incident))) + line_of(json);
}

std::string JsonPrinter::state(const StateListing& listing) {
  Json json = record(settings_, "node-state", listing.time, listing.node);
  add(json,
      {{"netns", listing.netns}, {"place", listing.label}, {"what", listing.what}, {"lines", listing.lines}});
  return line_of(json);
}

std::string JsonPrinter::summary(const Summary& summary, Time now) {
  return repeat_lines(folds_.take_all()) + line_of(summary_json(settings_, summary, now));
}

std::string JsonPrinter::check_report(const CheckReport& report, bool all) {
  std::string text;
  for (const Incident& each : report.summary.incidents) text += incident(each);
  for (const CheckResult& result : report.results) {
    const auto& [check, own, addresses] = result;
    Json json = record(settings_, "check", own.start);
    add(json, {{"status", name_of(result.status())},
               {"cause", own.finding ? Json(own.finding->cause) : Json()},
               {"symptom", or_null(own.finding ? own.finding->symptom : "")},
               {"from", check.from},
               {"sampled", check.sampled},
               {"role", name_of(check.role)},
               {"transport", name_of(check.protocol)},
               {"subject", check.subject},
               {"client", party_json(own.client)},
               {"target", party_json(check.target)},
               {"dns", own.kind == Kind::dns ? dns_json(own) : Json()},
               {"addresses", addresses_json(addresses)},
               {"latency_us", micros_or_null(own.latency)},
               {"exchange", own.id},
               {"incident", or_null(own.incident)}});
    text += line_of(json);
    if (own.failed() || all) text += exchange(own);
  }
  for (const Exchange& other : report.related) text += exchange(other);
  using enum CheckResult::Status;
  Json json = summary_json(settings_, report.summary, report.end);
  add(json, {{"checks",
              {{"passed", report.count(passed)},
               {"warning", report.count(warning)},
               {"failed", report.count(failed)}}},
             {"traced", report.traced},
             {"notes", report.notes}});
  return text + line_of(json);
}

std::string JsonPrinter::pod(const LocalPod& pod, const ResolvConf& resolver, const std::string& netns_path,
                             Time now) {
  Json servers = Json::array();
  for (const Nameserver& server : resolver.servers) servers.push_back(server.to_string());
  Json json = record(settings_, "pod", now);
  add(json, {{"pod", pod.name},
             {"host_network", pod.on_host_network},
             {"addresses", addresses_json(pod.addresses)},
             {"netns", pod.netns},
             {"netns_path", or_null(netns_path)},
             {"nameservers", servers},
             {"search", resolver.search},
             {"ndots", resolver.ndots}});
  return line_of(json);
}

}  // namespace dnstrace
