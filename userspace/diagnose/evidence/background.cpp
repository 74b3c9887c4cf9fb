#include "diagnose/evidence/background.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/evidence/deciding_rule.h"
#include "diagnose/evidence/programs.h"
#include "diagnose/evidence/route_choice.h"

namespace dnstrace {

std::vector<std::string> names_of(const std::vector<Endpoint>& endpoints) {
  std::vector<std::string> names;
  names.reserve(endpoints.size());
  for (const Endpoint& endpoint : endpoints) names.push_back(endpoint.to_string());
  return names;
}

Evidence service_evidence(const Endpoint& address, const Service& service) {
  return {"service",
          {{"address", address.to_string()},
           {"name", text_or_null(service.name)},
           {"port_name", text_or_null(service.port_name)},
           {"mode", text_or_null(service.mode)},
           {"backends", names_of(service.backends)}}};
}

Evidence conntrack_evidence(const Case& facts, std::optional<bool> old_entry) {
  return {"conntrack",
          {{"entry", text_or_null(!old_entry   ? ""
                                  : *old_entry ? "old"
                                               : "new")},
           {"protocol", std::string(name_of(facts.journey.protocol))},
           {"src", facts.journey.asked.src.to_string()},
           {"dst", facts.journey.asked.dst.to_string()},
           {"translated_to", text_or_null(facts.translated() ? facts.backend().to_string() : "")}}};
}

std::string name_service(const Service& service, const Endpoint& address) {
  return service.name.empty() ? "the Service at " + address.to_string()
                              : fmt::format("Service {} ({})", service.name, address.to_string());
}

bool dropped_by_ipvs(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  return drop != nullptr && drop->leg == Leg::request && !facts.translated() &&
         facts.service().balancer == Service::Balancer::ipvs &&
         (drop->drop_kind == DropKind::netfilter || drop->drop_kind == DropKind::ipvs) &&
         !drop->has(Note::conntrack_full) && !drop->has(Note::clash);
}

void add_background(const Case& facts, std::vector<Evidence>& evidence) {
  const auto lacks = [&](std::string_view kind) {
    return !any_of(evidence, [&](const Evidence& each) { return each.kind == kind; });
  };
  const auto passage = facts.node_passage();
  if (!passage) return;
  if (const auto route =
          lacks("route") && facts.got_no_answer() ? route_taken(facts, *passage) : std::nullopt)
    evidence.push_back(route->evidence());
  if (lacks("service") && facts.journey.kind != Kind::probe && facts.service().exists()) {
    evidence.push_back(service_evidence(facts.journey.target(), facts.service()));
  }
  if (!facts.translated()) return;
  if (const auto rule = translating_rule(facts)) evidence.push_back(rule->evidence());
  if (const auto rewrite =
          lacks("program") ? rewrite_by_program(facts, *facts.journey.request) : std::nullopt)
    evidence.insert(evidence.end(), rewrite->evidence.begin(), rewrite->evidence.end());
  if (const auto old = facts.used_old_entry(*passage); old && lacks("conntrack"))
    evidence.push_back(conntrack_evidence(facts, old));
}

}  // namespace dnstrace
