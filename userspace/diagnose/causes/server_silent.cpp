#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/sockets.h"
#include "diagnose/prediction.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_server_silent(const Case& facts) {
  const Journey& journey = facts.journey;
  if (facts.outcome != Outcome::unanswered || journey.failed_call || !journey.request) return std::nullopt;
  if (facts.prediction != nullptr)
    return unexplained_loss(facts, "whether the server is overloaded or stuck");
  const bool in_view = journey.request->end == Fate::End::delivered;
  const std::string wait = format_duration(journey.end - journey.start);
  std::string explanation;
  std::string fix = "the network is fine: check whether the server is overloaded, throttled or stuck";
  if (journey.server_closed) {
    explanation = fmt::format("{} reached {}, which {} the connection without an answer", facts.packet_name(),
                              facts.server_name(), journey.reset ? "reset" : "closed");
    fix = "read the server's log: it may have crashed, or it may expect another protocol";
  } else if (journey.connecting) {
    explanation = fmt::format("{} reached the listening socket of {}, but no handshake followed within {}",
                              facts.packet_name(), facts.server_name(), wait);
    fix = "check whether the server has a route back to the client";
  } else if (in_view) {
    explanation = fmt::format("{} reached {}, which sent no answer within {}", facts.packet_name(),
                              facts.server_name(), wait);
  } else {
    explanation = fmt::format("{} acknowledged {}, but no answer came back within {}", facts.server_name(),
                              facts.packet_name(), wait);
    fix = "run dnstrace on the server's node, to tell a stuck server from an answer lost on the way back";
  }
  Finding finding = blame_server(facts, std::move(explanation), std::move(fix));
  if (!in_view || journey.connecting) finding.confidence = Confidence::inferred;
  if (journey.request->last().handover == Handover::user_space_stack) {
    finding.confidence = Confidence::inferred;
    finding.explanation +=
        "; the pod has a network stack of its own, such as gVisor's, which cannot be seen into";
    finding.fix = "check inside the sandbox that the server listens, and is not overloaded or stuck";
  }
  return finding;
}

}  // namespace

Cause server_silent() {
  return {.id = "server-silent",
          .rank = 3800,
          .meaning = "The request reached the server's socket, and no answer was sent.",
          .names = "the process, and its own failed upstream query if it was seen",
          .usual_fix = "Check whether the server is overloaded, throttled or waiting for its upstream.",
          .test = find_server_silent,
          .judges_untraced = true,
          .judges_standby = true,
          .follows_restarts = true,
          .culprit = Culprit::server};
}

}  // namespace dnstrace::causes
