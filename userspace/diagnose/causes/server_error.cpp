#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/sockets.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_server_error(const Case& facts) {
  const Journey& journey = facts.journey;
  if (journey.garbled) {
    return blame_server(facts, facts.server_name() + " sent something that is no valid answer to the query",
                        "read the server's log, and check that a DNS server is what listens there");
  }
  if (facts.outcome != Outcome::answered || !facts.server_reported_error()) return std::nullopt;
  if (journey.dns.rcode) {
    return blame_server(facts,
                        fmt::format("{} answered {}; the network delivered both ways", facts.server_name(),
                                    dns_rcode_name(*journey.dns.rcode)),
                        "read the DNS server's log, and check that it can reach its upstream servers");
  }

  return blame_server(
      facts,
      fmt::format("{} answered HTTP {}; the network delivered both ways", facts.server_name(),
                  *journey.probe.status),
      "read the application's log to see why it reports itself unhealthy, and check the probe's path");
}

}  // namespace

Cause server_error() {
  return {.id = "server-error",
          .rank = 3200,
          .meaning = "The server answered SERVFAIL, REFUSED, FORMERR or NOTIMP, or a failing HTTP status.",
          .names = "the code, and the server's own failed upstream query if it was seen",
          .usual_fix = "Read the server's log, and check its way to its upstream servers.",
          .test = find_server_error,
          .judges_untraced = true,
          .judges_standby = true,
          .follows_restarts = true,
          .culprit = Culprit::server};
}

}  // namespace dnstrace::causes
