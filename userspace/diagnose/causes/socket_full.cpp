#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/sockets.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_socket_full(const Case& facts) {
  const Fate* fate = facts.last_fate();
  const Hop* arrival = fate != nullptr ? fate->find_last(Step::deliver) : nullptr;
  if (arrival == nullptr || facts.journey.answered_at) return std::nullopt;
  const Hop* drop = facts.drop_outside_rules();
  const bool no_room = drop != nullptr && (drop->drop_kind == DropKind::socket_full ||
                                           (drop->drop_kind == DropKind::udp_queue && !drop->has_reason));
  if (!no_room && !arrival->has(Note::accept_queue_full)) return std::nullopt;

  const bool is_server = arrival->leg == Leg::request;
  Finding finding{
      .explanation = fmt::format("{} reached {}, whose {} was full (limit {})", facts.packet_name(),
                                 is_server ? facts.server_name() : "the client",
                                 no_room ? "receive buffer" : "accept queue",
                                 no_room ? counted(arrival->limit, "byte", "bytes")
                                         : counted(arrival->limit, "connection", "connections")),
      .confirm = facts.command_in(arrival->netns, no_room ? "ss -uanmp" : "ss -lnpt"),
      .fix = fmt::format("the process reads too slowly: give it more CPU or more replicas, or a larger {}",
                         no_room ? "buffer" : "listen backlog"),
      .evidence = {socket_evidence(
          facts, arrival->tuple.dst,
          is_server ? facts.server_process() : std::string(facts.journey.process.name.view()))}};
  finding.evidence.back().fields.emplace_back("limit", arrival->limit);
  return finding;
}

}  // namespace

Cause socket_full() {
  return {.id = "socket-full",
          .rank = 3100,
          .meaning = "The packet reached the right socket, whose receive buffer or accept queue was full.",
          .names = "the process and the limit",
          .usual_fix = "Give the server more CPU, more replicas, or a larger buffer or backlog.",
          .test = find_socket_full,
          .judges_standby = true,
          .culprit = Culprit::server};
}

}  // namespace dnstrace::causes
