#include <fmt/core.h>

#include "diagnose/cause.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_no_answer(const Case& facts) {
  if (facts.outcome != Outcome::lost) return std::nullopt;
  const Journey& journey = facts.journey;
  const std::string wait = format_duration(journey.end - journey.start);
  const std::string what = journey.reply
                               ? fmt::format("{} sent {}, which had not reached the client after {}",
                                             facts.server_name(), facts.packet_name(), wait)
                               : fmt::format("{} was sent to {}, and nothing came back within {}",
                                             facts.packet_name(), journey.target().to_string(), wait);
  const bool may_have_come = facts.visibility.may_skip_deliveries;
  return Finding{
      .confidence = may_have_come ? Confidence::inferred : Confidence::observed,
      .explanation =
          what + "; no drop was seen on this node, and standby does not see the way" +
          (may_have_come ? "; the kernel may also have skipped the kprobe that shows an answer" : ""),
      .confirm = repeat_traced(facts),
      .fix =
          "wait for it to happen again while dnstrace is awake, and see what the server's node "
          "recorded at that time",
      .evidence = {{"target", {{"address", journey.target().to_string()}}}}};
}

}  // namespace

Cause no_answer() {
  return {.id = "no-answer",
          .rank = 3850,
          .meaning = "On standby, a request got no answer, and no drop was seen. Its way is not known.",
          .names = "the address that was asked, and whether a server on this node replied",
          .usual_fix = "Let it happen again while dnstrace is awake, or run `dnstrace check`.",
          .test = find_no_answer,
          .judges_standby = true};
}

}  // namespace dnstrace::causes
