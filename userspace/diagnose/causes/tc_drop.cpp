#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/programs.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_tc_drop(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr) return std::nullopt;
  constexpr uint32_t kShot = 2;
  constexpr uint32_t kRedirect = 7;
  const bool misdirected = drop->drop_kind == DropKind::tc_redirect;
  const bool ingress = misdirected ? passages_of(*facts.dropped()).back().routing() == nullptr
                                   : drop->drop_kind == DropKind::tc_ingress;
  if (!ingress && !misdirected && drop->drop_kind != DropKind::tc_egress) return std::nullopt;
  const auto found = facts.node.tc_programs(drop->netns, drop->ifindex, ingress, drop->time);
  const std::vector<Program>& programs = items(found);
  if (!drop->has_reason && programs.empty()) return std::nullopt;

  const std::string side = ingress ? "ingress" : "egress";
  BlamedPrograms blamed = blame_programs(facts, programs, "tc-" + side, *drop,
                                         misdirected ? kRedirect : kShot, misdirected ? "redirect" : "drop");
  Finding finding{.confidence = misdirected ? Confidence::observed : confidence_in(*drop),
                  .explanation = fmt::format("{} was {} in tc {} {} by {}", facts.packet_name(),
                                             misdirected ? "redirected" : "dropped", side, facts.place(*drop),
                                             blamed.words),
                  .fix = "ask the owner of that program why it drops this traffic",
                  .evidence = std::move(blamed.evidence)};
  const auto links = facts.node.links(drop->netns, drop->time);
  if (misdirected) {
    const std::optional<uint32_t> target = drop->redirect_target();
    const Link* there = target ? find_link(items(links), *target) : nullptr;
    finding.explanation +=
        !target            ? ", to a device that does not exist or cannot take it"
        : there == nullptr ? fmt::format(", to ifindex {}, which does not exist", *target)
                           : fmt::format(", to {} (ifindex {}), which cannot take it", there->name, *target);
    if (target) finding.evidence.front().fields.emplace_back("redirect_target", *target);
    finding.fix =
        "correct the ifindex that the program redirects to; a device that is made anew gets another";
    finding.symptom = "kernel-drop";
  }
  const std::string device = shell_quote(drop->device.view());
  const bool all_bpf = !any_of(programs, [](const Program& program) { return program.id == 0; });
  finding.confirm =
      facts.command_in(drop->netns, all_bpf ? "bpftool net show dev " + device
                                            : fmt::format("tc -s filter show dev {} {}", device, side));
  if (!misdirected)
    add_advice(facts,
               {Trouble::Kind::tc_drop, items(links), find_link(items(links), drop->ifindex), drop, programs},
               finding);
  return finding;
}

}  // namespace

Cause tc_drop() {
  return {
      .id = "tc-drop",
      .rank = 2600,
      .meaning = "A tc program or action dropped the packet, or redirected it to a device that is not there.",
      .names = "the device, the direction, the program, and a known plugin's own reason",
      .usual_fix = "Ask the program's owner why it drops this traffic.",
      .test = find_tc_drop};
}

}  // namespace dnstrace::causes
