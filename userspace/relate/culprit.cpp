#include "relate/culprit.h"

#include <fmt/core.h>

#include "diagnose/catalogue.h"

namespace dnstrace {
namespace {

// Where a name means one thing.
enum class Scope : uint8_t { netns, node, cluster };

// The fields that tell one culprit of a kind from another. Counts, ports and clients are not among them.
struct Telling {
  std::string_view kind;
  std::array<std::string_view, 6> fields;
  Scope scope = Scope::netns;
};

constexpr auto kTelling = std::to_array<Telling>({
    {"rule", {"engine", "family", "table", "chain", "comment", "netns"}, Scope::node},
    {"route", {"type", "table", "prefix", "rule", "netns"}},
    {"ip-rule", {"missing", "netns"}, Scope::node},
    {"link", {"device", "setting"}},
    {"sysctl", {"name"}},
    {"tunnel", {"device", "missing", "for"}},
    {"ipsec", {"policy"}},
    {"open-vswitch", {"dropped_by", "flow"}},
    {"conntrack", {"dst", "translated_to"}, Scope::node},
    {"ipvs", {"server"}, Scope::node},
    {"service", {"address"}, Scope::node},
    {"holder", {"address"}, Scope::node},
    {"overlap", {"range", "owner"}, Scope::node},
    {"resolver", {"nameserver"}, Scope::cluster},
    {"name", {"name"}, Scope::cluster},
});

std::string key_in(Scope scope, const Exchange& failure, std::string_view kind, std::string_view name) {
  // A check that was not traced has no place but its client's.
  const NetnsId netns = scope == Scope::netns && !failure.hops.empty() ? failure.where.netns : 0;
  return fmt::format("{}\n{}\n{}\n{}", kind, scope == Scope::cluster ? "" : failure.node_of(failure.where),
                     netns, name);
}

std::string server_key(const Exchange& failure) {
  const Party& server = failure.backend;
  if (failure.cause() == "socket-full" && failure.where.leg == Leg::reply)
    return key_in(Scope::netns, failure, "client", failure.client.process);
  if (!server.pod.empty()) return key_in(Scope::cluster, failure, "server", server.pod);
  if (server.netns == 0) return key_in(Scope::cluster, failure, "server", server.endpoint.to_string());
  return fmt::format("server\n{}\n{}\n{}", failure.nodes.empty() ? "" : failure.nodes.back(), server.netns,
                     server.endpoint.port);
}

std::string next_hop_key(const Exchange& failure) {
  std::string address;
  if (const Evidence* neighbour = failure.evidence("neighbour")) {
    address = neighbour->text("address");
  } else if (const Evidence* route = failure.evidence("route")) {
    address = route->text("tunnel_peer");
    if (address.empty()) address = route->text("gateway");
  }
  const Address next_hop = Address::parse(address).value_or(failure.backend.endpoint.address);
  return key_in(next_hop.reaches_others() ? Scope::cluster : Scope::netns, failure, "next hop",
                next_hop.to_string());
}

std::string program_key(const Exchange& failure, const Evidence& program) {
  const Evidence* plugin = failure.evidence("plugin");
  // A tc action that is no BPF program has no id.
  const std::string id = program.text("id");
  return key_in(Scope::node, failure, failure.cause(),
                fmt::format("{} {}", id.empty() || id == "0" ? program.text("device") : id,
                            plugin != nullptr ? plugin->text("reason") : ""));
}

CulpritKey key_of_evidence(const Exchange& failure, const Evidence& evidence) {
  if (evidence.kind == "program") return {program_key(failure, evidence)};
  if (evidence.kind == "nodes") {
    // A path that is cut is cut both ways.
    const auto [one, other] = std::minmax({evidence.text("from"), evidence.text("to")});
    return {fmt::format("nodes\n{}\n{}", one, other)};
  }
  static constexpr Telling kOther{"", {"device", "name", "address"}};
  const Telling* known = first_of(kTelling, [&](const Telling& each) { return each.kind == evidence.kind; });
  const Telling& telling = known != nullptr ? *known : kOther;
  std::string name;
  for (const std::string_view field : telling.fields) name += evidence.text(field) + '\n';
  if (evidence.kind != "rule") return {key_in(telling.scope, failure, failure.cause(), name)};
  return {key_in(telling.scope, failure, "rule", name), evidence.text("handle") + evidence.text("number"),
          !evidence.text("comment").empty()};
}

}  // namespace

CulpritKey CulpritKey::seen_on_standby(const Exchange& failure) {
  const Hop& end = failure.where;
  if (end.step != Step::drop)
    return {fmt::format("standby\n{}\n{}", failure.nodes.empty() ? "" : failure.nodes.front(),
                        failure.target.endpoint.to_string())};
  return {key_in(Scope::netns, failure, "standby", fmt::format("{} {}", end.function, end.reason))};
}

CulpritKey CulpritKey::of(const Exchange& failure) {
  const std::string_view cause = failure.cause();
  if (failure.on_standby &&
      (cause == "no-answer" || (cause == "kernel-drop" && failure.where.step == Step::drop)))
    return seen_on_standby(failure);
  const Evidence* policy = failure.evidence("policy");
  const Party& target = failure.target;
  switch (cause_with_id(cause).culprit) {
    case Culprit::server:
      return {server_key(failure)};
    case Culprit::next_hop:
      return {next_hop_key(failure)};
    case Culprit::node:
      return {key_in(Scope::node, failure, cause, "")};
    case Culprit::service:
      return {key_in(Scope::cluster, failure, cause,
                     target.service.empty() ? target.endpoint.to_string() : target.service)};
    case Culprit::policy:
      if (policy == nullptr) break;
      return {key_in(
          Scope::cluster, failure, cause,
          policy->text("direction") + policy->text(policy->text("policies").empty() ? "pod" : "policies"))};
    case Culprit::first_evidence:
      if (!failure.finding || failure.finding->evidence.empty()) break;
      return key_of_evidence(failure, failure.finding->evidence.front());
    case Culprit::drop_site:
      break;
  }
  const Hop& site = failure.where;
  return {key_in(Scope::netns, failure, cause, fmt::format("{} {}", site.function, site.reason))};
}

std::optional<CulpritKey> CulpritKey::seen_from_one_node(const Exchange& failure) {
  if (failure.evidence("nodes") == nullptr || failure.evidence("route") == nullptr) return std::nullopt;
  return CulpritKey{next_hop_key(failure)};
}

}  // namespace dnstrace
