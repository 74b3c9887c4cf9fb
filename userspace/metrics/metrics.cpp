#include "metrics/metrics.h"

#include <fmt/core.h>

#include "model/names.h"
#include "model/pod.h"

namespace dnstrace {
namespace {

// No namespace or address can have this name.
constexpr std::string_view kOthers = "(other)";
// Pods come and go, and their places go to new ones.
constexpr Duration kIdleLimit = 1h;

std::string label(std::string_view value) {
  std::string safe;
  for (const char letter : printable(value)) {
    if (letter == '"' || letter == '\\') safe += '\\';
    safe += letter;
  }
  return safe;
}

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP dnstrace_{0} {1}\n# TYPE dnstrace_{0} {2}\n", name, help, type);
}

std::string single(std::string_view name, std::string_view type, std::string_view help, uint64_t value) {
  return heading(name, type, help) + fmt::format("dnstrace_{} {}\n", name, value);
}

}  // namespace

Metrics::Series& Metrics::series_for(SeriesByValue& all, std::string_view value, Time now) {
  auto found = all.find(value);
  if (found == all.end() && all.size() >= kMostValues)
    std::erase_if(all, [&](const auto& entry) { return now - entry.second.last_used > kIdleLimit; });
  if (found == all.end())
    found = all.try_emplace(std::string(all.size() < kMostValues ? value : kOthers)).first;
  found->second.last_used = now;
  return found->second;
}

void Metrics::add(const Exchange& exchange) {
  const Party& owner = exchange.kind == Kind::dns ? exchange.client : exchange.backend;
  Series& own = series_for(namespaces_, namespace_of_pod(owner.pod), exchange.end);
  own.exchanges[{exchange.kind, exchange.outcome}]++;
  if (exchange.finding) own.failures[{exchange.kind, exchange.finding->cause, exchange.ignored}]++;
  if (exchange.kind == Kind::dns)
    series_for(backends_, exchange.backend.endpoint.to_string(), exchange.end)
        .exchanges[{Kind::dns, exchange.outcome}]++;
  if (exchange.dns.rcode) rcodes_[*exchange.dns.rcode]++;
  if (!exchange.latency) return;
  Histogram& histogram = latencies_[exchange.kind];
  histogram.count(*exchange.latency, 1);
  histogram.sum += *exchange.latency;
}

void Metrics::Histogram::count(Duration latency, uint64_t times) {
  counts.at(std::lower_bound(kBounds.begin(), kBounds.end(), microseconds(latency)) - kBounds.begin()) +=
      times;
}

void Metrics::add(const CountedAnswers& answers) {
  const HealthyTotals& totals = answers.totals;
  const std::pair key(totals.kind, totals.outcome);
  series_for(namespaces_, namespace_of_pod(answers.client_pod), answers.time).exchanges[key] += totals.count;
  series_for(backends_, totals.backend.to_string(), answers.time).exchanges[key] += totals.count;
  if (totals.rcode) rcodes_[*totals.rcode] += totals.count;
  Histogram& histogram = latencies_[totals.kind];
  for (const auto& [latency, count] : totals.latencies) histogram.count(latency, count);
  histogram.sum += std::max(answers.total_latency, Duration());
}

void Metrics::add(const Incident& incident) {
  if (!incident.is_open()) {
    open_incidents_.erase(incident.id);
  } else if (!incident.is_ignored() && open_incidents_.emplace(incident.id, incident.root.cause()).second) {
    incidents_[incident.root.cause()] += incident.relapses == 0 ? 1 : 0;
  }
}

std::string Metrics::incident_lines() const {
  std::string all =
      heading("incidents_total", "counter", "Incidents that have opened, by their root's cause.");
  std::string open = heading("open_incidents", "gauge", "Incidents that have not ended.");
  for (const auto& [cause, count] : incidents_) {
    all += fmt::format("dnstrace_incidents_total{{cause=\"{}\"}} {}\n", cause, count);
    open += fmt::format("dnstrace_open_incidents{{cause=\"{}\"}} {}\n", cause,
                        std::count_if(open_incidents_.begin(), open_incidents_.end(),
                                      [own = cause](const auto& each) { return each.second == own; }));
  }
  return all + open;
}

std::string Metrics::page(const Losses& losses) const {
  std::string exchanges =
      heading("exchanges_total", "counter", "DNS queries and probes, by what became of them.");
  std::string failures = heading("failures_total", "counter", "Failed exchanges, by cause.");
  for (const auto& [name, series] : namespaces_) {
    for (const auto& [key, count] : series.exchanges) {
      exchanges += fmt::format("dnstrace_exchanges_total{{kind=\"{}\",namespace=\"{}\",outcome=\"{}\"}} {}\n",
                               name_of(key.first), label(name), name_of(key.second), count);
    }
    for (const auto& [key, count] : series.failures) {
      const auto& [kind, cause, ignored] = key;
      failures += fmt::format(
          "dnstrace_failures_total{{kind=\"{}\",namespace=\"{}\",cause=\"{}\",ignored=\"{}\"}} {}\n",
          name_of(kind), label(name), cause, ignored, count);
    }
  }
  std::string text = exchanges + failures + incident_lines() +
                     heading("backend_queries_total", "counter", "DNS queries, by their address after NAT.");
  for (const auto& [name, series] : backends_) {
    for (const auto& [key, count] : series.exchanges)
      text += fmt::format("dnstrace_backend_queries_total{{backend=\"{}\",outcome=\"{}\"}} {}\n", name,
                          name_of(key.second), count);
  }
  text += heading("answers_total", "counter", "DNS answers, by their rcode.");
  for (const auto& [rcode, count] : rcodes_)
    text += fmt::format("dnstrace_answers_total{{rcode=\"{}\"}} {}\n", dns_rcode_name(rcode), count);
  text += heading("latency_seconds", "histogram", "Time to the answer.");
  for (const auto& [kind, histogram] : latencies_) {
    uint64_t count = 0;
    for (size_t i = 0; i < histogram.counts.size(); i++) {
      count += histogram.counts.at(i);
      text += fmt::format(
          "dnstrace_latency_seconds_bucket{{kind=\"{}\",le=\"{}\"}} {}\n", name_of(kind),
          i < kBounds.size() ? fmt::format("{}", static_cast<double>(kBounds.at(i)) / 1e6) : "+Inf", count);
    }
    text += fmt::format(
        "dnstrace_latency_seconds_sum{{kind=\"{0}\"}} {1}\ndnstrace_latency_seconds_count{{kind=\"{0}\"}} "
        "{2}\n",
        name_of(kind), std::chrono::duration<double>(histogram.sum).count(), count);
  }
  return text +
         single("lost_events_total", "counter", "Kernel events that the tracer had no room for.",
                losses.events) +
         single("unrecorded_exchanges_total", "counter", "Exchanges that the recording lacks.",
                losses.unrecorded) +
         single("blind_spots", "gauge",
                "Hooks and devices that the tracer lacks; dnstrace doctor lists them.", losses.blind_spots) +
         single("standing_by", "gauge", "1 while only sockets and drops are watched.",
                losses.is_standing_by ? 1 : 0);
}

}  // namespace dnstrace
