#include "diagnose/evidence/sockets.h"

#include <fmt/core.h>

#include "model/names.h"

namespace dnstrace {

std::string list_sockets(const Case& facts, NetnsId netns) {
  return facts.command_in(netns, facts.journey.protocol == Protocol::udp ? "ss -lnpu" : "ss -lnpt");
}

Evidence socket_evidence(const Case& facts, const Endpoint& endpoint, std::string_view process) {
  return {"socket",
          {{"protocol", std::string(name_of(facts.journey.protocol))},
           {"address", endpoint.address.to_string()},
           {"port", endpoint.port},
           {"process", text_or_null(process)}}};
}

Finding blame_server(const Case& facts, std::string explanation, std::string fix) {
  Finding finding{.explanation = std::move(explanation), .fix = std::move(fix)};
  const auto& request = facts.journey.request;
  if (const Hop* arrival = request ? request->find_last(Step::deliver) : nullptr) {
    finding.confirm = list_sockets(facts, arrival->netns);
    finding.evidence.push_back(socket_evidence(facts, arrival->tuple.dst, facts.server_process()));
  } else {
    const Endpoint backend = facts.backend();
    finding.confirm =
        fmt::format("ss -lnp 'sport = :{}'  # where {} runs", backend.port, backend.address.to_string());
  }
  return finding;
}

}  // namespace dnstrace
