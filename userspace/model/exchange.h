// The result: one DNS query or probe, what became of it, and why.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/dns_message.h"
#include "model/event.h"

namespace dnstrace {

enum class Outcome : uint8_t { answered, dropped, left_node, unanswered, not_sent, abandoned, unknown };
enum class Confidence : uint8_t { observed, inferred };

struct Evidence {
  using Value = std::variant<std::monostate, int64_t, std::string, std::vector<std::string>>;

  std::string_view kind;
  std::vector<std::pair<std::string_view, Value>> fields;
};

struct Finding {
  std::string_view cause;
  Confidence confidence = Confidence::observed;
  std::string explanation;
  std::string confirm;
  std::string fix;
  std::vector<Evidence> evidence;
};

struct Party {
  Endpoint endpoint;
  NetnsId netns = 0;
  std::string process;
  std::string service;  // "kube-system/kube-dns"
  std::string pod;      // "shop/cart-7d9f"
};

struct DnsDetails {
  std::optional<DnsQuestion> question;
  std::optional<uint16_t> id;
  std::optional<uint8_t> rcode;
  bool truncated = false;
};

struct ProbeDetails {
  std::optional<std::string> path;
  std::optional<int> status;
};

struct Exchange {
  RecordId id = 0;
  std::optional<RecordId> retry_of;
  std::vector<RecordId> caused_by;
  std::vector<NodeChange> changes;  // those in `caused_by`
  Kind kind = Kind::dns;
  Protocol protocol = Protocol::udp;
  Time start{};
  Time end{};
  std::optional<Duration> latency;
  Outcome outcome = Outcome::unknown;
  std::optional<Finding> finding;
  bool ignored = false;
  Party client;
  Party target;           // before NAT
  Party backend;          // after NAT
  Address next_hop;       // the gateway or tunnel peer that the backend lies behind, if any
  std::string nat_chain;  // where the rule that chose the backend is, if it failed
  DnsDetails dns;
  ProbeDetails probe;
  Hop where;  // the last place seen
  std::vector<Hop> hops;
  std::vector<std::pair<NetnsId, std::string>> pods;  // those that the hops are in

  bool failed() const { return finding.has_value(); }
  // The pod that has the namespace; empty if none has.
  std::string_view pod_in(NetnsId netns) const {
    for (const auto& [own, pod] : pods) {
      if (own == netns) return pod;
    }
    return {};
  }
  // The end whose socket the hop is at, or null.
  const Party* party_at(const Hop& hop) const {
    if ((hop.step != Step::send && hop.step != Step::deliver) || hop.tunnel != Tunnel::none) return nullptr;
    const Party& party = (hop.step == Step::send) == (hop.leg == Leg::request) ? client : backend;
    return party.netns == hop.netns ? &party : nullptr;
  }
};

// Exchanges that were failing are answered again, after something changed.
struct Recovery {
  Time time{};
  uint64_t failures = 0;
  Exchange failure;  // the first
  std::vector<NodeChange> changes;
};

}  // namespace dnstrace
