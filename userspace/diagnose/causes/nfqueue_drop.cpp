#include <fmt/core.h>

#include "base/lists.h"
#include "diagnose/cause.h"
#include "diagnose/evidence/deciding_rule.h"

namespace dnstrace::causes {
namespace {

struct Queuing {
  DecidingRule rule;
  uint16_t number = 0;
  std::optional<NetfilterQueue> queue;  // none if nobody reads it
};

// Each queue that a rule may have put the packet in.
std::vector<Queuing> possible_queues(const Case& facts, const Hop& last,
                                     const std::vector<NetfilterQueue>& queues) {
  using enum NetfilterHook;
  constexpr uint32_t kMostQueuesOfARule = 256;
  std::vector<Queuing> found;
  const bool sent_here = passages_of(*facts.last_fate()).back().first().step == Step::send;
  for (const NetfilterHook hook :
       sent_here ? std::vector{output, postrouting} : std::vector{prerouting, input, forward, postrouting}) {
    RuleQuery query = query_for(hook, facts.journey.protocol, last.tuple);
    query.with_diversions = true;
    for (const RuleMatch& match : facts.node.walk_rules(last.netns, query, last.time).matches) {
      if (!match.rule.queues) continue;
      const auto [first, final] = *match.rule.queues;
      for (uint32_t number = first; number <= final && number < first + kMostQueuesOfARule; number++) {
        const NetfilterQueue* queue =
            first_of(queues, [&](const NetfilterQueue& each) { return each.number == number; });
        found.push_back({inferred_rule(last.netns, match, "queue"), static_cast<uint16_t>(number),
                         queue != nullptr ? std::optional(*queue) : std::nullopt});
      }
    }
  }
  return found;
}

Finding blame_queue(const Case& facts, const Queuing& way, const std::string& ending, std::string fix) {
  Finding finding =
      way.rule.finding(facts,
                       fmt::format("{} was put in NFQUEUE {} {} by {}, and {}", facts.packet_name(),
                                   way.number, facts.place(way.rule.netns), way.rule.describe(), ending),
                       std::move(fix));
  finding.evidence.push_back(
      {"queue", {{"number", way.number}, {"process", text_or_null(way.queue ? way.queue->process : "")}}});
  return finding;
}

std::optional<Finding> find_nfqueue_drop(const Case& facts) {
  const Fate* fate = facts.last_fate();
  if (facts.outcome != Outcome::dropped || fate == nullptr || fate->filter) return std::nullopt;
  const Hop& last = fate->last();
  const bool refused = last.drop_kind == DropKind::netfilter_queue;
  const bool discarded = last.drop_kind == DropKind::queue_reader;
  const bool may_be_held = fate->end == Fate::End::vanished && !is_outbound(last.step);
  if (!refused && !discarded && !may_be_held) return std::nullopt;
  const auto queues = facts.node.netfilter_queues(last.netns, last.time);
  if (!queues || (may_be_held && queues->empty())) return std::nullopt;

  const std::vector<Queuing> ways = possible_queues(facts, last, *queues);
  const Queuing* read = first_of(ways, [&](const Queuing& way) {
    return way.queue && (discarded || (refused ? way.queue->overflows : way.queue->waiting) > 0);
  });
  const Queuing* unread = first_of(ways, [](const Queuing& way) { return !way.queue; });
  // A reader that goes away takes what it held with it.
  if (unread != nullptr && !may_be_held && (refused || read == nullptr))
    return blame_queue(
        facts, *unread, "no program reads that queue",
        "start the program that should read that queue, or remove the rule if that program is gone");
  if (read == nullptr || !read->queue) return std::nullopt;
  const std::string reader =
      read->queue->process.empty() ? "its reader" : "its reader, " + read->queue->process + ",";
  if (discarded)
    return blame_queue(facts, *read, reader + " or a netfilter hook after that dropped it",
                       "read that program's log: it may be enforcing a NetworkPolicy");
  return blame_queue(facts, *read,
                     refused ? fmt::format("{} had let the queue fill up", reader)
                             : fmt::format("{} has left packets waiting there", reader),
                     "check whether that program is stuck or short of CPU, and restart it");
}

}  // namespace

Cause nfqueue_drop() {
  return {.id = "nfqueue-drop",
          .rank = 1550,
          .meaning =
              "A rule queued the packet to user space, and nobody read the queue, the queue was full, or its "
              "reader dropped the packet or never let it go.",
          .names = "the rule, the queue's number and its reader",
          .usual_fix = "Start or repair the program that reads the queue, or remove the rule that it left.",
          .test = find_nfqueue_drop,
          .follows_rule_changes = true,
          .follows_restarts = true,
          .keeps_symptom = true};
}

}  // namespace dnstrace::causes
