// The result: one DNS query or probe, what became of it, and why.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/lists.h"
#include "model/dns_message.h"
#include "model/event.h"

namespace dnstrace {

enum class Outcome : uint8_t { answered, dropped, left_node, unanswered, not_sent, abandoned, unknown, lost };
// Why an outcome is `unknown`.
enum class Doubt : uint8_t {
  none,
  trace_ended,
  lost_events,
  hook_missing,
  hook_skipped,
  unreadable,
  too_many_open,
  out_of_sight,
};
enum class Confidence : uint8_t { observed, inferred };

struct Evidence {
  using Value = std::variant<std::monostate, int64_t, std::string, std::vector<std::string>>;

  std::string_view kind;
  std::vector<std::pair<std::string_view, Value>> fields;

  // Empty if the field is null or missing.
  std::string text(std::string_view name) const {
    const auto* field = first_of(fields, [&](const auto& each) { return each.first == name; });
    if (field == nullptr) return {};
    if (const auto* number = std::get_if<int64_t>(&field->second)) return std::to_string(*number);
    if (const auto* list = std::get_if<std::vector<std::string>>(&field->second)) return join(*list, ", ");
    const auto* words = std::get_if<std::string>(&field->second);
    return words != nullptr ? *words : "";
  }
};

// Null for an empty text.
inline Evidence::Value text_or_null(std::string_view text) {
  if (text.empty()) return {};
  return std::string(text);
}

struct Finding {
  std::string_view cause;
  Confidence confidence = Confidence::observed;
  std::string explanation;
  std::string confirm;
  std::string fix;
  std::vector<Evidence> evidence;
  std::string_view symptom;  // the cause that names only the last link of the chain, if this is another
};

struct Party {
  Endpoint endpoint;
  NetnsId netns = 0;
  std::string process;
  std::string service;  // "kube-system/kube-dns"
  std::string pod;      // "shop/cart-7d9f"
  std::string label;    // a client's namespace in words, if the exchange is to be shown
};

// A network namespace that an exchange passed through.
struct Place {
  uint8_t node = 0;
  NetnsId netns = 0;
  std::string pod;
  std::string label;  // "pod shop/cart", "node", "netns web"
  std::string path;
};

// A packet's bytes at one hop. The payload may be cut short.
struct Frame {
  uint32_t hop = 0;       // an index into the exchange's hops
  bool ethernet = false;  // or else it begins with the IP header
  uint32_t payload_size = 0;
  std::string headers;
  std::string payload;
};

struct DnsDetails {
  std::optional<DnsQuestion> question;
  std::optional<uint16_t> id;
  std::optional<uint8_t> rcode;
  bool truncated = false;
  std::string reply;  // its first bytes; empty if none was read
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
  Doubt doubt = Doubt::none;
  std::optional<Finding> finding;
  bool ignored = false;
  bool on_standby = false;  // only its sockets and any drop were in view
  Party client;
  Party target;           // before NAT
  Party backend;          // after NAT
  Address next_hop;       // the gateway or tunnel peer that the backend lies behind, if any
  std::string nat_chain;  // where the rule that chose the backend is, if it failed
  DnsDetails dns;
  uint64_t question_hash = 0;  // zero if it has not been worked out; not recorded
  ProbeDetails probe;
  Hop where;  // the last place seen
  std::vector<Hop> hops;
  std::vector<Place> places;
  std::vector<Frame> frames;            // only for a recording
  std::vector<std::string_view> stack;  // at the drop, with --stack
  // Of a failure: when its client got what it had failed to get, before the failure was reported.
  std::vector<Time> answered_since;
  // Only in a report: the client's node, and those of the exchanges that were joined to this one.
  std::vector<std::string> nodes;
  std::vector<RecordId> joined;
  RecordId incident = 0;  // not recorded, since a report groups the failures anew

  // Empty if it did not fail.
  std::string_view cause() const { return finding ? finding->cause : std::string_view(); }
  bool failed() const { return finding.has_value(); }
  // Whether it names another exchange as its cause, and not only changes of the node.
  bool has_root() const { return caused_by.size() > changes.size(); }
  bool is_answered() const { return outcome == Outcome::answered && !finding; }
  // The first of that kind, or null.
  const Evidence* evidence(std::string_view evidence_kind) const {
    if (!finding) return nullptr;
    return first_of(finding->evidence, [&](const Evidence& each) { return each.kind == evidence_kind; });
  }
  // Whether it failed before a Service's address was translated, so that it has no backend.
  bool ended_at_service() const {
    return finding && outcome != Outcome::answered && backend.endpoint == target.endpoint &&
           (!target.service.empty() || evidence("service") != nullptr);
  }
  bool is_to_api_server() const {
    constexpr uint16_t kApiPort = 6443;
    return target.service == "default/kubernetes" || backend.endpoint.port == kApiPort;
  }
  // In a report, the node that the hop is on. Otherwise empty.
  std::string_view node_of(const Hop& hop) const {
    return hop.node < nodes.size() ? std::string_view(nodes[hop.node]) : std::string_view();
  }
  // Null if it has no name.
  const Place* place_of(const Hop& hop) const {
    return first_of(places,
                    [&](const Place& each) { return each.node == hop.node && each.netns == hop.netns; });
  }
  // The request's last hop, if it went on from there to a server that is out of sight. For a failure on
  // standby that is where it was sent, and it may not have left the node.
  const Hop* departure() const {
    const auto last = std::find_if(hops.rbegin(), hops.rend(), [](const Hop& hop) {
      return hop.leg == Leg::request && hop.step != Step::hook && !is_on_its_way_encrypted(hop);
    });
    if (last == hops.rend()) return nullptr;
    const bool is_only_sent = on_standby && failed() && outcome != Outcome::not_sent &&
                              last->step == Step::send && last->node == 0 && client.netns != 0;
    return last->step == Step::transmit || is_only_sent ? &*last : nullptr;
  }
  // That leg's last hop, if it is of an outer packet. Else null.
  const Hop* last_encrypted(Leg leg) const {
    const auto last = std::find_if(hops.rbegin(), hops.rend(),
                                   [&](const Hop& hop) { return hop.leg == leg && hop.step != Step::hook; });
    return last != hops.rend() && is_encrypted(last->tunnel) ? &*last : nullptr;
  }
  // The request's first hop, if its client is out of sight.
  const Hop* arrival() const { return client.netns == 0 && !hops.empty() ? &hops.front() : nullptr; }
  // The end whose socket the hop is at, or null.
  const Party* party_at(const Hop& hop) const {
    if ((hop.step != Step::send && hop.step != Step::deliver) || hop.tunnel != Tunnel::none) return nullptr;
    const Party& party = (hop.step == Step::send) == (hop.leg == Leg::request) ? client : backend;
    return party.netns == hop.netns ? &party : nullptr;
  }
};

// Encrypted packets from one sender that this node dropped in one way, within a second or two.
struct EncryptedDrops {
  Address sender;  // unspecified, and with no verdict, for a time in which not all drops were listed
  Time from{};
  Time until{};
  std::vector<uint32_t> outer_ids;
  bool more = false;  // than those
  Exchange verdict;   // on the first, as if it had been a query
};

// Exchanges that were failing are answered again, after something changed.
struct Recovery {
  Time time{};
  uint64_t failures = 0;
  Exchange failure;  // the first
  std::vector<NodeChange> changes;
};

// A part of the node's state as it was when an exchange failed there, in the words of `ip` and `ss`.
struct StateListing {
  Time time{};
  NetnsId netns = 0;
  std::string label;
  std::string_view what;  // "links", "routes", "sysctls" and so on
  std::vector<std::string> lines;
  std::string node;  // only in a report
};

}  // namespace dnstrace
