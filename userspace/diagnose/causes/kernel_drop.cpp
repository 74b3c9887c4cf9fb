#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/prediction.h"
#include "model/names.h"

namespace dnstrace::causes {
namespace {

struct Hint {
  DropKind kind;
  std::string_view confirm;
  std::string_view fix;
};

constexpr auto kHints = std::to_array<Hint>({
    {DropKind::tunnel_output, "bridge fdb show",
     "the tunnel may have no entry for the far node: restart the network plugin's agent"},
    {DropKind::netfilter_queue, "cat /proc/net/netfilter/nfnetlink_queue",
     "an NFQUEUE rule took it: start the program that should read that queue, or remove the rule"},
    {DropKind::bridge, "bridge -d link show", "check the state and the isolation of the bridge's ports"},
});

Finding observed_drop(const Case& facts, const Fate& fate) {
  const Hop& drop = fate.last();
  Finding finding{
      .explanation = fmt::format("the kernel dropped {} {}", facts.packet_name(), facts.place(drop)),
      .confirm = facts.command_in(drop.netns, "nstat -asz"),
      .fix = "see which of these counters rises with the failures"};
  if (!drop.function.empty()) finding.explanation += fmt::format(", in {}", drop.function);
  if (!drop.reason.empty()) finding.explanation += fmt::format(" ({})", drop.reason);
  if (fate.filter && !fate.filter->guessed_layout)
    finding.explanation += ", in table " + fate.filter->table.name;
  const Hint* hint = first_of(kHints, [&](const Hint& each) { return each.kind == drop.drop_kind; });
  if (hint != nullptr && !fate.filter) {
    finding.confirm = facts.command_in(drop.netns, hint->confirm);
    finding.fix = hint->fix;
  } else if (fate.filter || drop.drop_kind == DropKind::netfilter) {
    finding.explanation += facts.visibility.on_standby
                               ? ": netfilter dropped it, and standby does not see rules"
                               : ": netfilter dropped it, and the rule could not be told";
    finding.confirm = facts.command_in(drop.netns, "nft -a list ruleset");
    finding.fix =
        "look for a rule or policy whose counter rises, in iptables-legacy too, and at 'conntrack -S'";
  } else if (drop.route_error != 0) {
    finding.explanation += ": routing refused it";
    finding.confirm = facts.command_in(drop.netns, "ip route get " + drop.tuple.dst.address.to_string());
    finding.fix =
        "look for a missing, blackhole or unreachable route to that address, and check that forwarding is on";
  }
  if (facts.visibility.on_standby && is_drop_of_twin(drop)) {
    finding.confidence = Confidence::inferred;
    finding.explanation += "; there was another copy of it, which may have been lost somewhere else";
  }
  return finding;
}

Finding vanished(const Case& facts, const Hop& last) {
  Finding finding{.confidence = Confidence::inferred,
                  .explanation = fmt::format("{} was last seen {} (step {}), and no drop was reported",
                                             facts.packet_name(), facts.place(last), name_of(last.step)),
                  .confirm = facts.command_in(last.netns, "bpftool net show"),
                  .fix = "check the queues, and the XDP and tc programs, on that device and its peer"};
  std::optional<Link> link = facts.link_at(last);
  if (link && last.step == Step::transmit) {
    if (link->kind == "dummy") finding.explanation += "; that is a dummy device, which discards everything";
    const auto far = facts.node.far_end(last.netns, *link, last.time);
    link = far ? std::optional(far->link) : std::nullopt;
  }
  if (link && link->xdp)
    finding.explanation += fmt::format("; XDP program {} on {} took it, and may have sent it on unseen",
                                       link->xdp->name, link->name);
  return finding;
}

Finding refused_in_socket(const Case& facts, const SocketEvent& call) {
  return {.confidence = Confidence::inferred,
          .explanation = fmt::format(
              "{} could not be sent: a BPF program on the client's cgroup failed the call with {} {}",
              facts.packet_name(), errno_name(call.error), facts.place(call.netns)),
          .confirm = "bpftool prog show",
          .fix =
              "if that address is a Service's, check that it has endpoints; otherwise ask the owner of the "
              "cgroup_sock_addr program"};
}

std::optional<Finding> find_kernel_drop(const Case& facts) {
  if (const auto& call = facts.journey.failed_call; call && !facts.journey.reply) {
    if (call->is_refused_by_program()) return refused_in_socket(facts, *call);
    return Finding{
        .explanation = fmt::format("{} could not be sent: the socket call failed with {} {}",
                                   facts.packet_name(), errno_name(call->error), facts.place(call->netns)),
        .confirm = facts.command_in(call->netns, "ip route get " + call->tuple.dst.address.to_string()),
        .fix = "check the namespace's addresses, routes and 'ip rule' entries"};
  }
  const Fate* fate = facts.last_fate();
  if (facts.outcome != Outcome::dropped || fate == nullptr) return std::nullopt;
  if (facts.prediction != nullptr) return unexplained_loss(facts, "");
  return fate->end == Fate::End::dropped ? observed_drop(facts, *fate) : vanished(facts, fate->last());
}

}  // namespace

Cause kernel_drop() {
  return {.id = "kernel-drop",
          .rank = 3900,
          .meaning = "Any other drop, or a packet that no hook saw again.",
          .names = "the kernel function and the drop reason",
          .usual_fix = "Look up that function and reason, and watch the namespace's counters.",
          .test = find_kernel_drop,
          .judges_untraced = true,
          .judges_standby = true,
          .follows_rule_changes = true,
          .culprit = Culprit::drop_site};
}

}  // namespace dnstrace::causes
