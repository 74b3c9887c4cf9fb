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

}  // namespace

std::string check_junit(const CheckReport& report, TextPrinter::Settings settings) {
  settings.colour = false;
  const TextPrinter printer(std::move(settings));
  pugi::xml_document document;
  pugi::xml_node suite = document.append_child("testsuites").append_child("testsuite");
  set(suite, "name", "dnstrace check");
  set(suite, "hostname", report.node);
  set(suite, "tests", std::to_string(report.results.size()));
  set(suite, "failures", std::to_string(report.count(CheckResult::Status::failed)));
  set(suite, "errors", "0");
  set(suite, "skipped", std::to_string(report.count(CheckResult::Status::warning)));
  set(suite, "time", seconds(report.summary.elapsed));
  for (const auto& [check, exchange, addresses] : report.results) {
    pugi::xml_node test = suite.append_child("testcase");
    set(test, "classname", fmt::format("{}: from {}", report.node, check.from));
    set(test, "name",
        fmt::format("{} over {} to {} {}", check.subject, name_of(check.protocol), name_of(check.role),
                    server_name(check.target)));
    set(test, "time", seconds(exchange.latency.value_or(exchange.end - exchange.start)));
    if (!exchange.finding) continue;
    pugi::xml_node verdict = test.append_child(exchange.ignored ? "skipped" : "failure");
    if (!exchange.ignored) set(verdict, "type", exchange.finding->cause);
    set(verdict, "message", fmt::format("{}: {}", exchange.finding->cause, exchange.finding->explanation));
    verdict.text() = printer.block(exchange).c_str();
  }
  std::string notes;
  for (const std::string& note : report.notes) notes += printable(note) + '\n';
  for (const std::string& spot : report.summary.blind_spots)
    notes += fmt::format("not seen: {}\n", printable(spot));
  for (const Exchange& exchange : report.related) notes += printer.block(exchange);
  suite.append_child("system-out").text() = notes.c_str();
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

}  // namespace dnstrace
