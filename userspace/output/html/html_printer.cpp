#include "output/html/html_printer.h"

#include "model/names.h"
#include "output/html/assets.h"
#include "output/incident_words.h"
#include "output/path_text.h"
#include "output/words.h"

namespace dnstrace {
namespace {

constexpr uint64_t kMostRows = 1000;
constexpr size_t kMostRoutineMarks = 50;
constexpr size_t kMostStateBytes = 1 << 20;

Markup path_picture(const Exchange& exchange) {
  const std::vector<PathLine> lines = describe_path(exchange, false);
  Markup places;
  for (auto line = lines.begin(); line != lines.end();) {
    const std::string& place = line->place;
    Markup steps;
    for (; line != lines.end() && line->place == place; ++line) {
      const bool is_lost =
          line->marks_loss || (exchange.outcome == Outcome::unanswered && line + 1 == lines.end());
      steps += html("<li{}>{} <small>{}</small></li>", html(is_lost ? R"( class="lost")" : ""), line->words,
                    format_offset(line->offset));
    }
    places += html(R"(<div class="place"><b>{}</b><ol>{}</ol></div>)", place, steps);
  }
  if (exchange.outcome == Outcome::left_node)
    places += html(R"(<div class="place lost"><b>lost after it left</b></div>)");
  return html(R"(<div class="path">{}</div>)", places);
}

std::string date_and_time(Time time) {
  return fmt::format("{} {} UTC", rfc3339(time).substr(0, 10), time_of_day(time));
}

Markup incident_card(const Incident& incident) {
  const Exchange& root = incident.root;
  Markup facts;
  for (const auto& [label, text] : facts_of(incident, date_and_time)) {
    if (label != "path")
      facts += html(label == "confirm" ? "<dt>{}</dt><dd><code>{}</code></dd>" : "<dt>{}</dt><dd>{}</dd>",
                    label, text);
  }
  facts += html("<dt>example</dt><dd>{} on {}: {}, from {} to {}</dd>", time_of_day(root.start),
                root.nodes.empty() ? "" : root.nodes.front(), subject_of(root), client_name(root.client),
                route_of(root));
  if (!root.stack.empty())
    facts +=
        html("<dt>stack</dt><dd><code>{}</code></dd>", join({root.stack.begin(), root.stack.end()}, " < "));
  return html(
      R"(<section class="cause {}"><h3>{} <small>incident {}, {}</small></h3><p>{}</p><dl>{}</dl>{}</section>)"
      "\n",
      incident.is_ignored() ? "ignored"
      : incident.is_open()  ? "open"
                            : "ended",
      cause_of(incident), incident.id, state_of(incident, date_and_time), account_of(incident), facts,
      path_picture(root));
}

Markup backend_table(const Summary& summary) {
  const auto percentile = [](const BackendTotals& backend, unsigned percent) {
    const auto latency = backend.latencies.percentile(percent);
    return latency ? format_duration(*latency) : "";
  };
  std::multimap<uint64_t, Markup, std::greater<>> by_failures;
  for (const auto& [key, backend] : summary.backends) {
    by_failures.emplace(
        backend.failures(),
        html(
            R"(<tr><td>{}</td><td>{}</td><td>{}</td><td class="{}"><meter max="{}" value="{}"></meter> {} of {}{}</td>)"
            "<td>{}</td><td>{}</td></tr>\n",
            server_name({.endpoint = key.second, .pod = backend.pod}), name_of(key.first),
            backend.next_hop.is_unspecified() ? "" : backend.next_hop.to_string(),
            backend.failures() > 0 ? "bad" : "", backend.exchanges, backend.answered,
            with_commas(backend.answered), with_commas(backend.exchanges), bad_answers_of(backend),
            percentile(backend, 50), percentile(backend, 99)));
  }
  Markup rows;
  for (const auto& [failures, row] : by_failures) rows += row;
  return html(
      R"(<table id="backends"><tr><th>Backend<th>Kind<th>Via<th>Answered<th>p50<th>p99</tr>{}</table>)",
      rows);
}

}  // namespace

std::string HtmlPrinter::exchange(const Exchange& exchange) {
  const std::optional<Finding>& finding = exchange.finding;
  if (exchange.kind != Kind::connection)
    timeline_.add(exchange.start, {finding ? 1U : 0U, exchange.is_answered() ? 1U : 0U});
  mark_routine(exchange.changes);
  if (listed_.at(finding ? 1 : 0)++ >= kMostRows) {
    unlisted_++;
    return {};
  }
  rows_ += html(
      R"(<tr><td class="whole">{}</td> <td>{}</td> <td class="whole {}">{}</td> <td class="whole" title="{}">{}</td> )"
      "<td>{}</td> <td>{}</td> <td>{}</td></tr>\n",
      time_of_day(exchange.start), join(exchange.nodes, ", "), finding ? "bad" : "",
      name_of(exchange.outcome), finding ? finding->explanation : "", finding ? finding->cause : "",
      client_name(exchange.client), subject_of(exchange), route_of(exchange));
  return {};
}

void HtmlPrinter::mark(const NodeChange& change) {
  timeline_.add_mark(change.time, "change", fmt::format("{}: {}", change.node, words_of(change)));
}

void HtmlPrinter::mark_routine(const std::vector<NodeChange>& changes) {
  for (const NodeChange& change : changes) {
    if (!change.routine || routine_marks_.size() >= kMostRoutineMarks || holds(routine_marks_, change.id))
      continue;
    routine_marks_.push_back(change.id);
    mark(change);
  }
}

std::string HtmlPrinter::change(const NodeChange& change) {
  if (!change.routine) mark(change);
  return {};
}

std::string HtmlPrinter::recovery(const Recovery& recovery) {
  timeline_.add_mark(recovery.time, "recovery",
                     fmt::format("{}: {} to {} is answered again", join(recovery.failure.nodes, ", "),
                                 client_name(recovery.failure.client), server_name(recovery.failure.target)));
  return {};
}

std::string HtmlPrinter::state(const StateListing& listing) {
  if (states_.text.size() > kMostStateBytes || listing.lines.empty()) return {};
  Markup lines;
  for (const std::string& line : listing.lines) lines += html("{}\n", line);
  states_ += html("<details><summary>{} {}: {} of {}</summary><pre>{}</pre></details>\n",
                  time_of_day(listing.time), listing.node, listing.what, listing.label, lines);
  return {};
}

std::string HtmlPrinter::summary(const Summary& summary, Time now) {
  const Time start = now - summary.elapsed;
  Markup page = html(
      R"(<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">)"
      R"(<meta http-equiv="Content-Security-Policy" )"
      R"(content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">)"
      "<title>DNS on {0}</title><style>{1}</style>\n<h1>DNS on {0}</h1>"
      R"(<p class="soft">From {2}. {3}.</p><h2>Incidents</h2>)",
      nodes_, Markup{std::string(kPageStyle)}, date_and_time(start), totals_of(summary));
  for (const Incident& incident : summary.incidents) {
    page += incident_card(incident);
    if (incident.is_open() || incident.is_ignored()) continue;
    mark_routine(incident.ended_after);
    timeline_.add_mark(incident.ended, "recovery",
                       fmt::format("incident {} ended: {}", incident.id, incident.root.cause()));
  }
  const int command_status = summary.command_status.value_or(0);
  if (command_status != 0)
    page += html(R"(<p class="bad"><b>The command failed:</b> it ended with status {}.</p>)", command_status);
  if (summary.failed == 0) {
    page += html(summary.is_inconclusive()
                     ? "<p>No failure was seen, but too little was seen to say that all is well.</p>"
                 : command_status != 0 ? "<p>No query or probe failed.</p>"
                                       : "<p>Nothing failed.</p>");
  }
  for (const auto& [label, words] : remarks_of(summary))
    page += html(R"(<p><b class="label">{}:</b> {}</p>)", label, words);
  page +=
      html("\n<h2>Timeline</h2>{}\n<h2>Backends</h2>{}", timeline_.draw(start, now), backend_table(summary));
  page += html(
      R"(<h2>Exchanges</h2><p><input id="filter" type="search" aria-label="Filter" )"
      R"(placeholder="Filter by pod, name, cause or address"> <span id="shown" class="soft"></span></p>)"
      R"(<table id="exchanges"><thead><tr><th>Time<th>Node<th>Outcome<th>Cause<th>Client<th>Asked<th>Server</tr>)"
      "</thead><tbody>{}</tbody></table>",
      rows_);
  if (unlisted_ > 0)
    page += html(R"(<p class="soft">And {} more, which -o json lists.</p>)", with_commas(unlisted_));
  if (!states_.text.empty()) page += html("<h2>Node state at the failures</h2>{}", states_);
  return fmt::format("{}<script>{}</script></html>\n", page.text, kPageScript);
}

}  // namespace dnstrace
