#include "output/words.h"

#include <fmt/core.h>

#include "model/dns_answers.h"
#include "model/names.h"

namespace dnstrace {

std::string server_name(const Party& server) {
  const std::string& name = server.service.empty() ? server.pod : server.service;
  return (name.empty() ? "" : printable(name) + " ") + server.endpoint.to_string();
}

std::string client_name(const Party& client) {
  const Address& address = client.endpoint.address;
  if (client.netns == 0)
    return (client.pod.empty() ? address.to_string() : printable(client.pod)) + " (another node)";
  std::string name = client.pod.empty() ? client.label : client.pod;
  if (client.pod.empty() && !address.is_unspecified()) name += " " + address.to_string();
  return printable(client.process.empty() ? name : fmt::format("{} ({})", name, client.process));
}

std::string short_name(const Party& client) {
  if (!client.pod.empty()) return printable(client.pod);
  if (client.label.empty()) return client.endpoint.address.to_string();
  return client.label == "node" ? "the node" : printable(client.label);
}

std::string title_of(const Exchange& exchange) {
  if (exchange.outcome == Outcome::answered && exchange.finding) {
    return exchange.finding->cause == "slow-answer" ? "SLOW" : "ERROR";
  }
  std::string title(name_of(exchange.outcome));
  if (exchange.failed())
    std::transform(title.begin(), title.end(), title.begin(), [](char c) { return std::toupper(c); });
  return title;
}

std::string subject_of(const Exchange& exchange) {
  if (exchange.kind == Kind::probe) return exchange.probe.path ? "probe " + *exchange.probe.path : "probe";
  if (exchange.kind == Kind::connection) return "its own connection";
  const auto& question = exchange.dns.question;
  return (question ? dns_type_name(question->type) + " " + question->name : "query") +
         (exchange.protocol == Protocol::tcp ? " over TCP" : "");
}

std::string route_of(const Exchange& exchange) {
  return server_name(exchange.target) + (exchange.target.endpoint == exchange.backend.endpoint
                                             ? ""
                                             : " -> " + server_name(exchange.backend));
}

std::string answers_of(const Exchange& exchange) {
  std::vector<std::string> answers;
  for (const DnsRecord& record : answers_in(exchange.dns.reply))
    answers.push_back(record.data.empty() ? dns_type_name(record.type) : record.data);
  return printable(join(answers, ", "));
}

std::string listed_with_and(std::vector<std::string> items) {
  if (items.size() < 2) return join(items, "");
  const std::string last = std::move(items.back());
  items.pop_back();
  return join(items, ", ") + " and " + last;
}

std::vector<std::pair<std::string_view, std::string>> remarks_of(const Summary& summary) {
  std::vector<std::pair<std::string_view, std::string>> remarks;
  for (const auto& [failure, count] : summary.expectations) {
    remarks.emplace_back("expected",
                         printable(failure.to_string()) + ", which " +
                             (count == 0 ? "did not happen" : "happened " + counted(count, "time", "times")));
  }
  for (const std::string& spot : summary.not_seen()) remarks.emplace_back("not seen", printable(spot));
  for (const std::string& advice : summary.advice) remarks.emplace_back("advice", printable(advice));
  return remarks;
}

std::string words_of(const NodeChange& change) {
  if (change.object == kStandbyObject)
    return printable((change.action == "awake" ? "awake, after " : "standing by again, after ") +
                     change.detail);
  return printable(fmt::format("{} {}: {}", change.object, change.action, change.detail));
}

std::string format_offset(Duration offset) {
  const int64_t micros = microseconds(offset);
  if (offset < 10ms) return fmt::format("{:+}us", micros);
  return offset < 10s ? fmt::format("{:+}ms", micros / 1000) : fmt::format("{:+}s", offset / 1s);
}

std::string bad_answers_of(const BackendTotals& backend) {
  return backend.bad_answers == 0 ? ""
                                  : " (" + counted(backend.bad_answers, "bad answer", "bad answers") + ")";
}

std::string totals_of(const Summary& summary) {
  std::string text = fmt::format("{}, {} in {}: {} failed", counted(summary.queries, "query", "queries"),
                                 counted(summary.probes, "probe", "probes"), format_duration(summary.elapsed),
                                 with_commas(summary.failed));
  if (summary.ignored > 0) text += fmt::format(" ({} ignored)", with_commas(summary.ignored));
  if (const uint64_t unknown = summary.count(Outcome::unknown))
    text += fmt::format(", {} unknown", with_commas(unknown));
  return text + fmt::format(", {} lost", counted(summary.lost_events, "event", "events"));
}

}  // namespace dnstrace
