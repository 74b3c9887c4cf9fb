#include <fmt/core.h>

#include "dataplane/data_plane.h"
#include "diagnose/cause.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_conntrack_full(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr || !drop->has(Note::conntrack_full)) return std::nullopt;
  const std::string limit_path = "net/netfilter/nf_conntrack_max";
  const auto count = facts.node.sysctl(drop->netns, "net/netfilter/nf_conntrack_count", drop->time);
  const auto limit = facts.node.sysctl(drop->netns, limit_path, drop->time);
  const auto number = [](std::optional<int64_t> value) {
    return value ? Evidence::Value(*value) : Evidence::Value();
  };
  const ProxyTerms proxy = proxy_terms(facts.node, drop->time);
  const std::string option = proxy.conntrack_limit_option.empty()
                                 ? ""
                                 : fmt::format(" ({}'s {})", proxy.name, proxy.conntrack_limit_option);
  return Finding{
      .explanation = fmt::format(
          "{} was dropped {}: the conntrack table is full{}", facts.packet_name(), facts.place(drop->netns),
          count && limit ? fmt::format(", with {} entries of {}", with_commas(*count), with_commas(*limit))
                         : ""),
      .confirm = facts.command_in(drop->netns,
                                  "sysctl net.netfilter.nf_conntrack_count net.netfilter.nf_conntrack_max"),
      .fix = fmt::format(
          "raise net.netfilter.nf_conntrack_max{}, and look in 'conntrack -L' for who makes the flows",
          option),
      .evidence = {{"conntrack", {{"count", number(count)}, {"limit", number(limit)}}},
                   sysctl_evidence(limit_path, limit)}};
}

}  // namespace

Cause conntrack_full() {
  return {.id = "conntrack-full",
          .rank = 1400,
          .meaning = "Conntrack had no room for an entry, and dropped the packet.",
          .names = "the count and the limit",
          .usual_fix = "Raise nf_conntrack_max, and find the pod that makes the flows.",
          .test = find_conntrack_full,
          .culprit = Culprit::node};
}

}  // namespace dnstrace::causes
