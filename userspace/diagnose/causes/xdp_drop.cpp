#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/programs.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_xdp_drop(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr) return std::nullopt;
  const auto link = facts.link_at(*drop);
  const bool in_xdp_code = drop->drop_kind == DropKind::xdp || drop->has(Note::xdp_aborted);
  // The driver's XDP code may be inlined into its poll function.
  if (!in_xdp_code && !(drop->drop_kind == DropKind::veth_poll && link && link->xdp)) return std::nullopt;
  const bool aborted = drop->has(Note::xdp_aborted);
  // The hooks report a redirect that failed as an abort with a target.
  const std::optional<uint32_t> target = aborted ? drop->redirect_target() : std::nullopt;
  const std::string_view verdict = target ? "XDP_REDIRECT" : aborted ? "XDP_ABORTED" : "XDP_DROP";
  constexpr uint32_t kRedirect = 4;
  BlamedPrograms blamed =
      blame_programs(facts, link && link->xdp ? std::vector{*link->xdp} : std::vector<Program>(),
                     link && link->xdp_is_generic ? "xdp-generic" : "xdp-native", *drop,
                     target    ? kRedirect
                     : aborted ? 0
                               : 1,
                     verdict);
  Finding finding{
      .explanation = fmt::format("{} for {} was dropped in XDP {} by {}, with {}", facts.packet_name(),
                                 drop->tuple.dst.to_string(), facts.place(*drop), blamed.words, verdict),
      .confirm = facts.command_in(drop->netns, "ip link show dev " + shell_quote(drop->device.view())),
      .fix = "ask the owner of that program why it drops this traffic",
      .evidence = std::move(blamed.evidence)};
  if (target) {
    finding.explanation +=
        fmt::format(" to ifindex or map entry {}, which does not exist or cannot take it", *target);
    finding.fix = "correct what the program redirects to; a device that is made anew gets another ifindex";
    finding.evidence.front().fields.emplace_back("redirect_target", *target);
    return finding;
  }
  const auto links = facts.node.links(drop->netns, drop->time);
  add_advice(facts, {Trouble::Kind::xdp_drop, items(links), link ? &*link : nullptr, drop}, finding);
  return finding;
}

}  // namespace

Cause xdp_drop() {
  return {.id = "xdp-drop",
          .rank = 2500,
          .meaning =
              "An XDP program dropped or aborted the packet, or redirected it to a device that is not there.",
          .names = "the device, the program, its verdict, and a known plugin's own reason",
          .usual_fix = "Ask the program's owner why it drops this traffic.",
          .test = find_xdp_drop};
}

}  // namespace dnstrace::causes
