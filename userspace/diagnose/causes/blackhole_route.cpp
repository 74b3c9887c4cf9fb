#include <fmt/core.h>

#include "diagnose/cause.h"
#include "diagnose/evidence/route_choice.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_blackhole_route(const Case& facts) {
  const auto failure = routing_failure(facts);
  const auto choice = failure ? refusing_route(facts, *failure) : std::nullopt;
  if (!choice || !choice->route) return std::nullopt;
  const RouteQuestion& question = failure->question;
  const std::string destination = question.tuple.dst.address.to_string();
  return Finding{.explanation = fmt::format("{} {}: the best route to {} is \"{}\" (table {}, proto {})",
                                            failure->effect, facts.place(question.netns), destination,
                                            choice->words, table_name(choice->route->table),
                                            route_protocol_name(choice->route->protocol)),
                 .confirm = show_routes_to(facts, question.netns, question.tuple.dst.address),
                 .fix = choice->route->prefix.is_host()
                            ? "delete that route, or find out why it was added"
                            : fmt::format("restore the more specific route to {} (for a pod, recreate it), "
                                          "or stop sending to that address if it is gone",
                                          destination),
                 .evidence = {choice->evidence()}};
}

}  // namespace

Cause blackhole_route() {
  return {.id = "blackhole-route",
          .rank = 2000,
          .meaning = "A blackhole, unreachable or prohibit route matched.",
          .names = "the prefix, table and protocol",
          .usual_fix =
              "Restore the more specific route: recreate the pod, and keep network managers off its veth.",
          .test = find_blackhole_route,
          .judges_untraced = true};
}

}  // namespace dnstrace::causes
