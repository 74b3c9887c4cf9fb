#include <fmt/core.h>
#include <cerrno>

#include "diagnose/cause.h"
#include "diagnose/evidence/route_choice.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_no_route(const Case& facts) {
  const auto failure = routing_failure(facts);
  if (!failure) return std::nullopt;
  const RouteQuestion& question = failure->question;
  // IPv6 fails on choosing a source address before it fails on the route.
  const bool no_source = failure->error == EADDRNOTAVAIL &&
                         facts.node.routes(question.netns, question.time) && !look_up_route(facts, question);
  if (failure->error != ENETUNREACH && !no_source) return std::nullopt;
  const std::string destination = question.tuple.dst.address.to_string();
  return Finding{
      .explanation = fmt::format("{}: there is no route to {} {}", failure->effect, destination,
                                 facts.place(question.netns)),
      .confirm = show_routes_to(facts, question.netns, question.tuple.dst.address),
      .fix = fmt::format("add a route that covers {}, or use an address that this namespace can reach",
                         destination),
      .evidence = {{"route",
                    {{"destination", destination},
                     {"netns", question.netns},
                     {"table", {}},
                     {"prefix", {}},
                     {"gateway", {}},
                     {"device", {}}}}}};
}

}  // namespace

Cause no_route() {
  return {.id = "no-route",
          .rank = 2100,
          .meaning = "There is no route to the destination at all.",
          .names = "the destination and the namespace",
          .usual_fix = "Add a route, or use an address of a family that the namespace has.",
          .test = find_no_route,
          .judges_untraced = true};
}

}  // namespace dnstrace::causes
