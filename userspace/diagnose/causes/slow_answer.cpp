#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/sockets.h"

namespace dnstrace::causes {
namespace {

std::string where_time_went(const Case& facts, Duration total) {
  const Journey& journey = facts.journey;
  if (!journey.request || !journey.reply) return "";
  if (facts.visibility.on_standby && journey.request->end != Fate::End::delivered) return "";
  const Fate& request = *journey.request;
  const Fate& reply = *journey.reply;
  const Duration away = reply.path.front().time - request.last().time;
  const std::array<std::pair<Duration, std::string_view>, 4> parts{{
      {request.path.front().time - journey.start, "connecting and retransmitting"},
      {request.last().time - request.path.front().time, request.find_last(Step::neighbour)
                                                            ? "waiting for ARP or neighbour discovery"
                                                            : "on the way to the server"},
      {away, request.end != Fate::End::delivered ? "outside this node"
             : journey.protocol == Protocol::tcp ? "in the server or in retransmitting its reply"
                                                 : "inside the server"},
      {total - (reply.path.front().time - journey.start), "on the way back"},
  }};
  const auto& [time, place] = *std::max_element(parts.begin(), parts.end());
  return fmt::format(", of which {} was spent {}", format_duration(time), place);
}

std::optional<Finding> find_slow_answer(const Case& facts) {
  const std::optional<Duration> latency = facts.latency();
  if (!latency || *latency <= facts.settings.slow) return std::nullopt;
  return blame_server(
      facts,
      fmt::format("{} answered after {}{}{}", facts.server_name(), format_duration(*latency),
                  where_time_went(facts, *latency),
                  facts.outcome == Outcome::dropped ? "; the client had given up" : ""),
      "look where the time went: for a server, at its CPU limit, its load and what it waits for");
}

}  // namespace

Cause slow_answer() {
  return {.id = "slow-answer",
          .rank = 3400,
          .meaning = "The answer took longer than --slow.",
          .names = "where the time went",
          .usual_fix = "Look where the time went: for a server, at its CPU limit and what it waits for.",
          .test = find_slow_answer,
          .judges_untraced = true,
          .judges_standby = true,
          .culprit = Culprit::server};
}

}  // namespace dnstrace::causes
