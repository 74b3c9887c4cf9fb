#include <fmt/core.h>

#include "diagnose/cause.h"

namespace dnstrace::causes {
namespace {

std::optional<Finding> find_name_not_found(const Case& facts) {
  const Journey& journey = facts.journey;
  if (!journey.name_must_exist || (journey.dns.rcode != kNameError && !journey.lacks_address) ||
      !journey.dns.question)
    return std::nullopt;
  const std::string& name = journey.dns.question->name;
  const Endpoint& server = journey.asked.dst;
  return Finding{
      .explanation = fmt::format("the server at {} says that {} {}", server.to_string(), name,
                                 journey.lacks_address ? "has no address" : "does not exist (NXDOMAIN)"),
      .confirm = facts.command_in(
          journey.client_netns,
          fmt::format("dig -p {} @{} -q {}", server.port, server.address.to_string(), shell_quote(name))),
      .fix = name.starts_with("kubernetes.default.svc.")
                 ? "make the DNS server's zone agree with the kubelet's clusterDomain, and check "
                   "that it can list Services"
                 : "check the spelling, the Service's namespace, and the zones that the server "
                   "serves or forwards",
      .evidence = {{"name", {{"name", name}, {"server", server.to_string()}}}}};
}

}  // namespace

Cause name_not_found() {
  return {
      .id = "name-not-found",
      .rank = 3300,
      .meaning =
          "A name that should exist gave NXDOMAIN, or no address. Only 'dnstrace check' knows which should.",
      .names = "the name and the server",
      .usual_fix = "Check the name, and that the server's zone agrees with the kubelet's clusterDomain.",
      .test = find_name_not_found,
      .judges_untraced = true};
}

}  // namespace dnstrace::causes
