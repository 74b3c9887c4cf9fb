// Conntrack remembered too much, or could not remember.
#include <fmt/core.h>

#include "analysis/causes/background.h"
#include "analysis/causes/catalogue.h"
#include "base/lists.h"

namespace dnstrace::causes {
namespace {

// A tc or XDP program that translates addresses itself leaves the rules with no say.
bool program_may_translate(const Case& facts, const Passage& passage) {
  const Hop* entrance = passage.entrance();
  if (entrance == nullptr) return false;
  const auto link = facts.link_at(*entrance);
  const auto filters = facts.node.tc_programs(entrance->netns, entrance->ifindex, true, entrance->time);
  return (link && link->xdp) ||
         any_of(items(filters), [](const Program& program) { return program.id != 0; });
}

std::optional<Finding> stale_conntrack(const Case& facts) {
  const Journey& journey = facts.journey;
  if (journey.protocol != Protocol::udp || journey.reply || !facts.got_no_answer()) return std::nullopt;
  const auto passage = facts.node_passage();
  if (!passage || facts.used_old_entry(*passage) != true) return std::nullopt;
  const Service& service = facts.service();
  const Endpoint& sent_to = passage->last().tuple.dst;
  const bool translated = sent_to != journey.asked.dst;
  if (service.mode == Service::Mode::ipvs || !service.complete || holds(service.backends, sent_to))
    return std::nullopt;
  // A tracer that was held up may have read the rules of a later time.
  constexpr Duration kPromptly = 5 * TrackerContext::kGrace;
  if (service.read_at - journey.start > kPromptly &&
      facts.knowledge.history.rules_changed_since(journey.start))
    return std::nullopt;
  if (translated ? !service.exists() && program_may_translate(facts, *passage) : service.backends.empty())
    return std::nullopt;
  // NAT comes after the first rules, which may have dropped it.
  if (!translated && passage->exit() == nullptr && !passage->has(Step::forward)) return std::nullopt;

  const std::string selector =
      fmt::format("{}-p udp --orig-dst {}", sent_to.address.is_ipv6() ? "-f ipv6 " : "",
                  journey.asked.dst.address.to_string());
  return Finding{
      .confidence = Confidence::inferred,
      .explanation =
          fmt::format("an old conntrack entry for {} > {} {}, but today's rules {}; each retry from that "
                      "port renews the entry",
                      journey.asked.src.to_string(), journey.asked.dst.to_string(),
                      translated ? "sent the query to " + sent_to.to_string() : "left the query untranslated",
                      service.backends.empty() ? "have no backend for that address"
                                               : "send it to " + list_briefly(names_of(service.backends))),
      .confirm = facts.command_in(passage->netns(), "conntrack -L " + selector),
      .fix = fmt::format(
          "delete the entry with 'conntrack -D {}'; kube-proxy should have, so check its log and version",
          selector),
      .evidence = {conntrack_evidence(facts, true), service_evidence(journey.asked.dst, service)}};
}

std::optional<Finding> conntrack_full(const Case& facts) {
  const Hop* drop = facts.drop_outside_rules();
  if (drop == nullptr || !drop->has(Note::conntrack_full)) return std::nullopt;
  const std::string limit_path = "net/netfilter/nf_conntrack_max";
  const auto count = facts.node.sysctl(drop->netns, "net/netfilter/nf_conntrack_count", drop->time);
  const auto limit = facts.node.sysctl(drop->netns, limit_path, drop->time);
  const auto number = [](std::optional<int64_t> value) {
    return value ? Evidence::Value(*value) : Evidence::Value();
  };
  return Finding{
      .explanation = fmt::format(
          "{} was dropped {}: the conntrack table is full{}", facts.packet_name(), facts.place(drop->netns),
          count && limit ? fmt::format(", with {} entries of {}", with_commas(*count), with_commas(*limit))
                         : ""),
      .confirm = facts.command_in(drop->netns,
                                  "sysctl net.netfilter.nf_conntrack_count net.netfilter.nf_conntrack_max"),
      .fix =
          "raise net.netfilter.nf_conntrack_max (kube-proxy's --conntrack-max-per-core), and look in "
          "'conntrack -L' for who makes the flows",
      .evidence = {{"conntrack", {{"count", number(count)}, {"limit", number(limit)}}},
                   sysctl_evidence(limit_path, limit)}};
}

std::optional<Finding> conntrack_race(const Case& facts) {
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

const CauseRule kStaleConntrack{
    "stale-conntrack",
    "An old conntrack entry, and not today's rules, decided where an unanswered query went.",
    "the entry, and what the rules say now",
    "Delete the Service's UDP entries with conntrack -D, and upgrade kube-proxy.", stale_conntrack};

const CauseRule kConntrackFull{
    "conntrack-full", "Conntrack had no room for an entry, and dropped the packet.",
    "the count and the limit", "Raise nf_conntrack_max, and find the pod that makes the flows.",
    conntrack_full};

const CauseRule kConntrackRace{"conntrack-race",
                               "Two packets made conntrack entries that clash, and the second was dropped.",
                               "the twin packet, if it was seen",
                               "Masquerade with --random-fully, or use NodeLocal DNSCache.", conntrack_race};

}  // namespace dnstrace::causes
