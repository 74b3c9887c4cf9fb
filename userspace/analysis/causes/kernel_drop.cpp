// The fallback: say what is known, and no more.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/causes/catalogue.h"
#include "model/names.h"

namespace dnstrace::causes {
namespace {

struct Hint {
  std::string_view reason;
  std::string_view meaning;
  std::string_view confirm;
  std::string_view fix;
};

constexpr Hint kNeighbourHint{"NEIGH_FAILED", "the next hop did not answer ARP or neighbour discovery",
                              "ip neigh show", "check that the next hop is up and on this link"};
constexpr Hint kUnknownHint{"", "", "nstat -asz", "see which of these counters rises with the failures"};
constexpr auto kHints = std::to_array<Hint>({
    kNeighbourHint,
    {"NETFILTER_DROP", "netfilter dropped it, and the rule could not be told", "nft -a list ruleset",
     "look for a rule or policy whose counter rises, in iptables-legacy too, and at 'conntrack -S'"},
    {"IP_RPFILTER", "the route back to its source uses another device", "sysctl -ar '\\.rp_filter'",
     "make routing symmetric, or relax rp_filter on that device"},
    {"IP_INADDRERRORS", "forwarding may be off", "sysctl -ar '\\.forwarding'",
     "turn forwarding on if it is off"},
    {"SOCKET_RCVBUFF", "the socket's receive buffer was full", "ss -uanmp",
     "give the receiver more CPU, more replicas or a larger buffer"},
    {"NO_SOCKET", "no socket expected a packet with these addresses", "conntrack -L",
     "check that the reply passes through the NAT that its request did"},
    {"OTHERHOST", "the frame was for another MAC address", "ip neigh show",
     "remove the sender's stale neighbour entry"},
    {"PKT_TOO_BIG", "it was larger than the MTU", "ip link show", "align the MTUs along the path"},
    {"TC_INGRESS", "a tc program or action dropped it", "bpftool net show",
     "ask the owner of that tc program"},
    {"TC_EGRESS", "a tc program or action dropped it", "bpftool net show",
     "ask the owner of that tc program"},
    {"QDISC_DROP", "the device's queue refused it", "tc -s qdisc show",
     "check that the link is up and not saturated"},
});

std::string place_of(const Case& facts, const Hop& hop) {
  const std::string_view device = hop.device.view();
  return device.empty() ? facts.place(hop.netns) : fmt::format("at {} {}", device, facts.place(hop.netns));
}

Finding with_hint(const Case& facts, const Hop& hop, const Hint& hint, Confidence confidence,
                  std::string words) {
  if (!hint.meaning.empty()) words += fmt::format(": {}", hint.meaning);
  return {.confidence = confidence,
          .explanation = std::move(words),
          .confirm = facts.command_in(hop.netns, hint.confirm),
          .fix = std::string(hint.fix)};
}

Finding observed_drop(const Case& facts, const Fate& fate) {
  const Hop& drop = fate.last();
  const Hop* held = fate.find_last(Step::neighbour);
  const bool was_held = held != nullptr &&
                        std::all_of(held + 1, &drop, [](const Hop& hop) { return hop.step == Step::reject; });
  const std::string_view reason =
      fate.filter || drop.function == "nf_hook_slow" ? "NETFILTER_DROP" : drop.reason;
  const auto* known =
      std::find_if(kHints.begin(), kHints.end(), [&](const Hint& hint) { return hint.reason == reason; });
  const Hint& hint = known != kHints.end() ? *known : was_held ? kNeighbourHint : kUnknownHint;

  std::string words = fmt::format("the kernel dropped {} {}", facts.packet_name(), place_of(facts, drop));
  if (!drop.function.empty()) words += fmt::format(", in {}", drop.function);
  if (!drop.reason.empty()) words += fmt::format(" ({})", drop.reason);
  if (was_held) words += fmt::format(", while it waited for {}", held->via.to_string());
  if (fate.filter && !fate.filter->guessed_layout && !fate.filter->table.empty()) {
    words += fmt::format(", in table {}", fate.filter->table);
  }
  return with_hint(facts, drop, hint, Confidence::observed, std::move(words));
}

}  // namespace

std::optional<Finding> kernel_drop(const Case& facts) {
  if (const auto& call = facts.journey.failed_call; call && !facts.journey.reply) {
    return Finding{
        .explanation = fmt::format("{} could not be sent: the socket call failed with {} {}",
                                   facts.packet_name(), errno_name(call->error), facts.place(call->netns)),
        .confirm = facts.command_in(call->netns, "ip route get " + call->tuple.dst.address.to_string()),
        .fix = "check the namespace's addresses, routes and 'ip rule' entries"};
  }
  const Fate* fate = facts.last_fate();
  if (facts.outcome != Outcome::dropped || fate == nullptr) return std::nullopt;
  if (fate->end == Fate::End::dropped) return observed_drop(facts, *fate);

  const Hop& last = fate->last();
  if (fate->end == Fate::End::waiting) {
    return with_hint(facts, last, kNeighbourHint, Confidence::inferred,
                     fmt::format("{} was still waiting for {} {}", facts.packet_name(), last.via.to_string(),
                                 place_of(facts, last)));
  }
  constexpr Hint kFragmentHint{"", "it was a first fragment, so the rest may never have come",
                               "nstat -asz '*Reasm*'",
                               "let fragments through, or keep DNS answers under the MTU"};
  constexpr Hint kVanishedHint{"", "a queue, or an XDP or tc program, may have taken it", "bpftool net show",
                               "check the queues and programs on that device and its peer"};
  return with_hint(facts, last, last.fragment ? kFragmentHint : kVanishedHint, Confidence::inferred,
                   fmt::format("{} was last seen {} (step {}), and no drop was reported", facts.packet_name(),
                               place_of(facts, last), name_of(last.step)));
}

}  // namespace dnstrace::causes
