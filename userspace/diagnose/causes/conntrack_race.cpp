#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/background.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_conntrack_race(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr || !drop->has(Note::clash)) return std::nullopt;
  return Finding{.explanation = fmt::format("{} was dropped {}: another packet inserted a conntrack entry "
                                            "with the same addresses and ports ({} > {}) a moment sooner",
                                            facts.packet_name(), facts.place(drop->netns),
                                            drop->tuple.src.to_string(), drop->tuple.dst.to_string()),
                 .confirm = facts.command_in(drop->netns, "conntrack -S"),
                 .fix =
                     "masquerade with --random-fully, use NodeLocal DNSCache, or set 'options "
                     "single-request-reopen' for glibc clients",
                 .evidence = {conntrack_evidence(facts, false)}};
}

}  // namespace

Cause conntrack_race() {
  return {.id = "conntrack-race",
          .rank = 1500,
          .meaning = "Two packets made conntrack entries that clash, and the second was dropped.",
          .names = "the packet that won the race, if it was seen",
          .usual_fix = "Masquerade with --random-fully, or use NodeLocal DNSCache.",
          .test = find_conntrack_race,
          .culprit = Culprit::node};
}

}  // namespace dnstrace::causes
