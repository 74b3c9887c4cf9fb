#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/programs.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_reply_not_translated(const Case& facts) {
  if (!facts.reply_has_wrong_source()) return std::nullopt;
  const Journey& journey = facts.journey;
  const Endpoint& source = journey.reply->last().tuple.src;
  Finding finding{.explanation =
                      fmt::format("{} came from {}, but the client asked {} and will not take it",
                                  facts.packet_name(), source.to_string(), journey.asked.dst.to_string())};
  if (facts.visibility.on_standby) {
    finding.confirm = repeat_traced(facts);
    finding.fix = "send it again while dnstrace is awake, to see where it misses reverse NAT";
    return finding;
  }
  if (auto rewrite = journey.request ? rewrite_by_program(facts, *journey.request) : std::nullopt) {
    finding.explanation += fmt::format(": {}, and nothing changed the reply back", rewrite->words);
    finding.confirm = std::move(rewrite->confirm);
    finding.fix =
        "have that program's owner translate replies too, on the way that they take; conntrack does not undo "
        "a program's NAT";
    finding.evidence = std::move(rewrite->evidence);
    return finding;
  }
  const auto translator = facts.node_passage();
  const NetnsId node = translator ? translator->netns() : journey.client_netns;
  for (const Passage& passage : passages_of(*journey.reply)) {
    const Hop* entrance = passage.entrance();
    if (passage.netns() != node || entrance == nullptr || passage.has(Step::forward)) continue;
    const auto port = facts.link_at(passage.first());
    const auto bridge = port ? facts.bridge_of(*entrance, *port) : std::nullopt;
    const std::string path = source.address.is_ipv6() ? "net/bridge/bridge-nf-call-ip6tables"
                                                      : "net/bridge/bridge-nf-call-iptables";
    const auto value = facts.node.sysctl(node, path, entrance->time);
    if (!bridge || value == 1) continue;
    finding.explanation += fmt::format(": it crossed bridge {} without reverse NAT, because {}", bridge->name,
                                       value ? sysctl_name(path) + " is 0" : "br_netfilter is not loaded");
    finding.confirm = facts.command_in(node, "sysctl " + sysctl_name(path));
    finding.fix = fmt::format("load br_netfilter, set {}=1, and make both persistent", sysctl_name(path));
    finding.evidence = {sysctl_evidence(path, value), {"link", {{"device", bridge->name}}}};
    return finding;
  }
  finding.explanation +=
      ": it missed reverse NAT, so its conntrack entry was deleted meanwhile or the reply took another way";
  finding.confirm = facts.command_in(
      node, fmt::format("conntrack -L {}--orig-dst {}", source.address.is_ipv6() ? "-f ipv6 " : "",
                        journey.asked.dst.address.to_string()));
  finding.fix =
      "if a DNS pod was just replaced, lengthen CoreDNS's lameduck; otherwise masquerade this traffic, so "
      "that replies return the way they came";
  return finding;
}

}  // namespace

Cause reply_not_translated() {
  return {.id = "reply-not-translated",
          .rank = 1600,
          .meaning =
              "The reply missed reverse NAT, so it came from the backend's address and the client did not "
              "take it.",
          .names = "the bridge and the sysctl, or the program that translated the request",
          .usual_fix = "Load br_netfilter and set net.bridge.bridge-nf-call-iptables=1.",
          .test = find_reply_not_translated,
          .judges_standby = true};
}

}  // namespace dnstrace::causes
