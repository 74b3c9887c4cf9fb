#include "output/junit.h"

#include <fmt/core.h>

#include <pugixml.hpp>
#include <sstream>

#include "model/names.h"

namespace dnstrace {
namespace {

// XML cannot hold control characters or invalid UTF-8, even escaped.
void set(pugi::xml_node element, const char* name, std::string_view value) {
  element.append_attribute(name) = printable(value).c_str();
}

std::string seconds(Duration duration) {
  return fmt::format("{:.6f}", std::chrono::duration<double>(duration).count());
}

class Suite {
 public:
  Suite(std::string_view name, std::string_view node, const Summary& summary)
      : suite_(document_.append_child("testsuites").append_child("testsuite")), summary_(summary) {
    set(suite_, "name", name);
    set(suite_, "hostname", node);
  }

  pugi::xml_node add_test(std::string_view group, std::string_view name, Duration time = {}) {
    pugi::xml_node test = suite_.append_child("testcase");
    set(test, "classname", group);
    set(test, "name", name);
    set(test, "time", seconds(time));
    return test;
  }

  // `notes` must be printable already.
  std::string finish(std::string notes) {
    const auto count = [&](const char* path) { return std::to_string(suite_.select_nodes(path).size()); };
    set(suite_, "tests", count("testcase"));
    set(suite_, "failures", count("testcase/failure"));
    set(suite_, "errors", count("testcase/error"));
    set(suite_, "skipped", count("testcase/skipped"));
    set(suite_, "time", seconds(summary_.elapsed));
    for (const std::string& spot : summary_.not_seen())
      notes += fmt::format("not seen: {}\n", printable(spot));
    suite_.append_child("system-out").text() = notes.c_str();
    std::ostringstream text;
    document_.save(text, "  ");
    return text.str();
  }

 private:
  pugi::xml_document document_;
  pugi::xml_node suite_;
  const Summary& summary_;
};

void add_verdict(pugi::xml_node test, const Exchange& exchange, const TextPrinter& printer) {
  if (!exchange.finding) return;
  pugi::xml_node verdict = test.append_child(exchange.ignored ? "skipped" : "failure");
  if (!exchange.ignored) set(verdict, "type", exchange.finding->cause);
  set(verdict, "message", fmt::format("{}: {}", exchange.finding->cause, exchange.finding->explanation));
  verdict.text() = printer.block(exchange).c_str();
}

void add_incidents(Suite& suite, const Summary& summary, const TextPrinter& printer) {
  std::map<std::pair<std::string_view, std::string>, int> uses;
  for (const Incident& incident : summary.incidents) {
    const Exchange& root = incident.root;
    std::string name = fmt::format("{} to {}", client_name(root.client), route_of(root));
    if (const int repeat = ++uses[{root.cause(), name}]; repeat > 1) name += fmt::format(" ({})", repeat);
    pugi::xml_node test = suite.add_test(root.cause(), name);
    pugi::xml_node verdict = test.append_child(incident.is_ignored() ? "skipped" : "failure");
    if (!incident.is_ignored()) set(verdict, "type", root.cause());
    set(verdict, "message", fmt::format("{}: {}", root.cause(), incident.finding().explanation));
    verdict.text() = (printer.card(incident) + printer.block(root)).c_str();
    test.append_child("system-out").text() = counted(incident.exchanges, "failure", "failures").c_str();
  }
  for (const auto& [failure, count] : summary.expectations) {
    pugi::xml_node test = suite.add_test("expected", failure.to_string());
    if (count == 0) set(test.append_child("failure"), "message", "it did not happen");
  }
}

}  // namespace

std::string check_junit(const CheckReport& report, TextPrinter::Settings settings) {
  settings.colour = false;
  settings.width = 0;
  const TextPrinter printer(settings);
  Suite suite("dnstrace check", report.node, report.summary);
  add_incidents(suite, report.summary, printer);
  for (const auto& [check, exchange, addresses] : report.results) {
    const std::string name = fmt::format("{} over {} to {} {}", check.subject, name_of(check.protocol),
                                         name_of(check.role), server_name(check.target));
    add_verdict(suite.add_test(fmt::format("{}: from {}", report.node, check.from), name,
                               exchange.latency.value_or(exchange.end - exchange.start)),
                exchange, printer);
  }
  std::string notes;
  for (const std::string& note : report.notes) notes += printable(note) + '\n';
  for (const Exchange& exchange : report.related) notes += printer.block(exchange);
  return suite.finish(std::move(notes));
}

std::string JunitPrinter::summary(const Summary& summary, Time /*now*/) {
  Suite suite("dnstrace", node_, summary);
  add_incidents(suite, summary, text_);
  for (const auto& [key, backend] : summary.backends) {
    if (backend.failures() == 0)
      suite.add_test(name_of(key.first),
                     fmt::format("{} answers", server_name({.endpoint = key.second, .pod = backend.pod})));
  }
  pugi::xml_node whole = suite.add_test("recording", "exchanges were seen, and nothing was lost");
  if (summary.is_inconclusive()) {
    std::string message = totals_of(summary);
    for (const std::string& spot : summary.not_seen()) message += "; not seen: " + spot;
    set(whole.append_child("error"), "message", message);
  }
  if (summary.command_status) {
    pugi::xml_node command = suite.add_test("recording", "the command succeeded");
    if (*summary.command_status != 0)
      set(command.append_child("failure"), "message",
          fmt::format("it ended with status {}", *summary.command_status));
  }
  return suite.finish(totals_of(summary) + '\n');
}

}  // namespace dnstrace
