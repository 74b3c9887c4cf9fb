#include <fmt/core.h>

#include "base/lists.h"
#include "dataplane/data_plane.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/background.h"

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

std::optional<Finding> find_stale_conntrack(const Case& facts) {
  const Journey& journey = facts.journey;
  if (journey.protocol != Protocol::udp || journey.socket_target || journey.reply || !facts.got_no_answer())
    return std::nullopt;
  const auto passage = facts.node_passage();
  if (!passage || facts.used_old_entry(*passage) != true) return std::nullopt;
  const Service& service = facts.service();
  const Endpoint& sent_to = passage->last().tuple.dst;
  const bool translated = sent_to != journey.asked.dst;
  if ((service.exists() && service.balancer != Service::Balancer::netfilter) || !service.complete ||
      holds(service.backends, sent_to))
    return std::nullopt;
  // A tracer that was held up may have read the rules of a later time.
  constexpr Duration kPromptly = 5 * kGrace;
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
  return Finding{.confidence = Confidence::inferred,
                 .explanation = fmt::format(
                     "an old conntrack entry for {} > {} {}, but today's rules {}; each retry from that "
                     "port renews the entry",
                     journey.asked.src.to_string(), journey.asked.dst.to_string(),
                     translated ? "sent the query to " + sent_to.to_string() : "left the query untranslated",
                     service.backends.empty() ? "have no backend for that address"
                                              : "send it to " + list_briefly(names_of(service.backends))),
                 .confirm = facts.command_in(passage->netns(), "conntrack -L " + selector),
                 .fix = fmt::format(
                     "delete the entry with 'conntrack -D {}'; {} should have, so check its log and version",
                     selector, proxy_terms(facts.node, journey.start).name),
                 .evidence = {conntrack_evidence(facts, true), service_evidence(journey.asked.dst, service)}};
}

}  // namespace

Cause stale_conntrack() {
  return {.id = "stale-conntrack",
          .rank = 200,
          .meaning = "An old conntrack entry, and not today's rules, decided where an unanswered query went.",
          .names = "the entry, and what the rules say now",
          .usual_fix = "Delete the Service's UDP entries with conntrack -D, and upgrade the Service proxy.",
          .test = find_stale_conntrack,
          .follows_rule_changes = true};
}

}  // namespace dnstrace::causes
