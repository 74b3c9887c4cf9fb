#include "diagnose/evidence/programs.h"

#include <fmt/core.h>

#include "base/lists.h"
#include "model/names.h"

namespace dnstrace {
namespace {

std::string name_program(const Program& program) {
  return program.id != 0 ? fmt::format("{} (id {})", program.name, program.id) : program.name;
}

std::string name_programs(const std::vector<Program>& programs) {
  std::vector<std::string> names;
  names.reserve(programs.size());
  for (const Program& program : programs) names.push_back(name_program(program));
  return (names.size() > 1 ? "one of " : "") + list_briefly(names);
}

Evidence program_evidence(const Program& program, const Program& attached, std::string_view hook,
                          const Hop& hop, std::string_view verdict) {
  return {"program",
          {{"hook", std::string(hook)},
           {"device", std::string(hop.device.view())},
           {"program", text_or_null(program.name)},
           {"id", program.id != 0 ? Evidence::Value(program.id) : Evidence::Value()},
           {"verdict", std::string(verdict)},
           {"attached", text_or_null(attached.name)}}};
}

// Nothing if they cannot all be read.
std::optional<std::vector<Program>> able_to_return(const Case& facts, const Program& attached,
                                                   uint32_t result, Time time) {
  if (attached.id == 0) return std::vector{attached};
  // An outage must not have a large chain read for each packet.
  const auto reached = facts.node.programs_reached_from(attached.id, time - 1s);
  if (!reached) return std::nullopt;
  std::vector<Program> able;
  for (const ProgramEffects& each : *reached) {
    if ((each.results >> result & 1) != 0) able.push_back(each.program);
  }
  return able;
}

bool netfilter_may_have_translated(const Case& facts, const Passage& passage, const Hop& after) {
  if (after.step == Step::tc_ingress || after.conntrack == Conntrack::none) return false;
  if (after.leg != Leg::request || facts.journey.nat || !passage.has(Note::new_entry)) return true;
  return !facts.visibility.nft_rules || facts.visibility.lost_events ||
         holds(facts.service().backends, after.tuple.dst) || facts.service().in_legacy_table ||
         facts.service().balancer == Service::Balancer::ipvs;
}

std::optional<Rewrite> rewrite_between(const Case& facts, const Passage& passage, const Hop& before,
                                       const Hop& after) {
  const bool ingress = before.step == Step::receive || before.step == Step::tc_ingress;
  if (ingress ? netfilter_may_have_translated(facts, passage, after) : before.step != Step::tc_egress)
    return std::nullopt;
  std::string_view hook = ingress ? "tc-ingress" : "tc-egress";
  std::vector<Program> programs =
      items(facts.node.tc_programs(before.netns, before.ifindex, ingress, before.time));
  const auto link = before.step == Step::receive ? facts.link_at(before) : std::nullopt;
  if (link && link->xdp) {
    // A tc program may run before the tc hop. Without that hop, so may a rule that keeps no state.
    const bool met_rules = after.step == Step::forward || after.step == Step::deliver;
    if (!programs.empty() || (met_rules && after.conntrack == Conntrack::none)) return std::nullopt;
    programs = {*link->xdp};
    hook = link->xdp_is_generic ? "xdp-generic" : "xdp-native";
  }
  if (programs.empty()) return std::nullopt;
  const auto end = before.tuple.dst != after.tuple.dst ? &Tuple::dst : &Tuple::src;
  Rewrite rewrite{
      fmt::format("{} program {} {} changed the {}'s {} from {} to {}", hook.starts_with("tc") ? "tc" : "XDP",
                  name_programs(programs), facts.place(before), name_of(after.leg),
                  end == &Tuple::dst ? "destination" : "source", (before.tuple.*end).to_string(),
                  (after.tuple.*end).to_string()),
      facts.command_in(before.netns, "bpftool net show dev " + shell_quote(before.device.view()))};
  for (const Program& program : programs)
    rewrite.evidence.push_back(program_evidence(program, program, hook, before, "rewrite"));
  return rewrite;
}

}  // namespace

BlamedPrograms blame_programs(const Case& facts, const std::vector<Program>& attached, std::string_view hook,
                              const Hop& drop, uint32_t result, std::string_view verdict) {
  if (attached.empty()) return {"a program that is gone", {program_evidence({}, {}, hook, drop, verdict)}};
  std::vector<Program> entries;
  std::vector<Program> suspects;
  bool all_read = true;
  for (const Program& entry : attached) {
    const auto able = able_to_return(facts, entry, result, drop.time);
    all_read &= able.has_value();
    if (!able || !able->empty()) entries.push_back(entry);
    for (const Program& each : able.value_or(std::vector{entry})) suspects.push_back(each);
  }
  // A tc action may act on a result that is no verdict, and a program may have been replaced since.
  if (suspects.empty()) entries = suspects = attached;

  BlamedPrograms blamed{name_programs(suspects)};
  const bool only_called =
      entries.size() == 1 && !any_of(suspects, [&](const Program& each) { return each.id == entries[0].id; });
  if (only_called) blamed.words += fmt::format(", which {} calls", name_program(entries[0]));
  if (!all_read) blamed.words += ", or a program called from there";
  for (const Program& entry : entries)
    blamed.evidence.push_back(
        program_evidence(suspects.size() == 1 ? suspects[0] : entry, entry, hook, drop, verdict));
  return blamed;
}

std::optional<Rewrite> rewrite_by_program(const Case& facts, const Fate& fate) {
  for (const Passage& passage : passages_of(fate)) {
    for (size_t i = 1; i < passage.hops.size(); i++) {
      if (passage.hops[i - 1].tuple == passage.hops[i].tuple) continue;
      if (auto rewrite = rewrite_between(facts, passage, passage.hops[i - 1], passage.hops[i]))
        return rewrite;
    }
  }
  return std::nullopt;
}

}  // namespace dnstrace
