#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/programs.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_tc_drop(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr) return std::nullopt;
  const bool ingress = drop->drop_kind == DropKind::tc_ingress;
  if (!ingress && drop->drop_kind != DropKind::tc_egress) return std::nullopt;
  const auto found = facts.node.tc_programs(drop->netns, drop->ifindex, ingress, drop->time);
  const std::vector<Program>& programs = items(found);
  if (!drop->has_reason && programs.empty()) return std::nullopt;

  const std::string side = ingress ? "ingress" : "egress";
  Finding finding{.confidence = confidence_in(*drop),
                  .fix = "ask the owner of that program why it drops this traffic"};
  std::vector<std::string> names;
  for (const Program& program : programs) {
    names.push_back(name_program(program));
    finding.evidence.push_back(program_evidence(program, "tc-" + side, *drop, "drop"));
  }
  if (programs.empty()) finding.evidence.push_back(program_evidence({}, "tc-" + side, *drop, "drop"));
  finding.explanation = fmt::format("{} was dropped in tc {} {} by {}{}", facts.packet_name(), side,
                                    facts.place(*drop), names.size() > 1 ? "one of " : "",
                                    names.empty() ? "a program that is gone" : list_briefly(names));
  const std::string device = shell_quote(drop->device.view());
  const bool all_bpf = !any_of(programs, [](const Program& program) { return program.id == 0; });
  finding.confirm =
      facts.command_in(drop->netns, all_bpf ? "bpftool net show dev " + device
                                            : fmt::format("tc -s filter show dev {} {}", device, side));
  const auto links = facts.node.links(drop->netns, drop->time);
  add_advice({Trouble::Kind::tc_drop, items(links), find_link(items(links), drop->ifindex), drop}, finding);
  return finding;
}

}  // namespace

Cause tc_drop() {
  return {.id = "tc-drop",
          .rank = 2600,
          .meaning = "A tc program or action dropped the packet.",
          .names = "the device, the direction and the program",
          .usual_fix = "Ask the program's owner why it drops this traffic.",
          .test = find_tc_drop};
}

}  // namespace dnstrace::causes
