// The facts that a cause is tested against, and the phrases that causes share.
#pragma once

#include "diagnose/diagnosis.h"

namespace dnstrace {

struct DecidingRule;
struct LostCompanion;
struct Prediction;

struct Case {
  const Journey& journey;
  Visibility visibility;
  Knowledge& knowledge;
  const VerdictSettings& settings;
  NodeState& node;
  Outcome outcome = Outcome::unknown;
  // Null unless the request's path was predicted from the node's state, and no hook saw it.
  const Prediction* prediction = nullptr;

  // The reply's fate if there was a reply, else the request's. Null if no packet existed.
  const Fate* last_fate() const;
  // The same, only if a hook saw it dropped and that is the outcome.
  const Fate* dropped() const;
  // The hop at which that happened, unless netfilter's rules did it.
  const Hop* drop_outside_rules() const;
  // The same, only if it is of that kind.
  const Hop* drop_of(DropKind kind) const;
  // Whether no answer was seen to come back to the client, early or late.
  bool got_no_answer() const;
  bool server_reported_error() const;
  // Whether the reply came to the client from an address that it did not ask.
  bool reply_has_wrong_source() const;
  bool translated() const { return backend() != journey.asked.dst || journey.socket_target; }
  const Service& service() const;
  // The request's passage through the first node on its way.
  std::optional<Passage> node_passage() const;
  // Whether a conntrack entry older than the packet handled it there; nothing if that is not known.
  std::optional<bool> used_old_entry(const Passage& passage) const;
  // The device that a hop names, as it is now.
  std::optional<Link> link_at(const Hop& hop) const;
  // The bridge that a device in that hop's namespace is a port of.
  std::optional<Link> bridge_of(const Hop& hop, const Link& port) const;
  bool found_no_socket(const Fate& fate) const;
  bool reply_found_client_gone() const;
  std::optional<Duration> latency() const;
  Endpoint backend() const;
  // The socket that took the request, by a list that may be that much older than it.
  std::optional<Listener> server(Duration allowed_age = 0s) const;
  // The name of the process whose socket took the request; empty if unknown.
  std::string server_process() const;

  // "the query", "the answer", "the probe's SYN"
  std::string_view packet_name() const;
  // "the query", "the probe", "the connection"
  std::string_view exchange_name() const;
  // "dnsmasq at 10.244.2.9:53"
  std::string server_name() const;
  // "on the node", "in pod shop/web", "in netns web"
  std::string place(NetnsId netns) const;
  // "at eth0 on the node"
  std::string place(const Hop& hop) const;
  // Makes a command run in that namespace.
  std::string command_in(NetnsId netns, std::string_view command) const;

  // Several causes ask for these.
  mutable std::shared_ptr<const Service> looked_up_service;
  mutable std::optional<std::shared_ptr<const DecidingRule>> looked_up_rule;
  mutable std::optional<std::shared_ptr<const LostCompanion>> looked_up_companion;
};

// For a cause that rests on a drop's kind.
inline Confidence confidence_in(const Hop& drop) {
  return drop.has_reason ? Confidence::observed : Confidence::inferred;
}

// Adds what a plugin makes of the trouble, and puts its fix in place of the finding's.
void add_advice(const Case& facts, Trouble trouble, Finding& finding);

// A command that has the exchange made again, under a full trace.
std::string repeat_traced(const Case& facts);

// "-6 " for IPv6, else empty: the option that `ip` needs.
std::string_view family_option(const Address& address);
// "10.0.0.1:53, 10.0.0.2:53 and 7 more"
std::string list_briefly(std::vector<std::string> items);
// `path` has slashes, as under /proc/sys.
Evidence sysctl_evidence(const std::string& path, std::optional<int64_t> value);
// The larger of a device's IPv4 setting and that of "all", which is the one that applies, with its path.
std::pair<std::string, std::optional<int64_t>> larger_sysctl(const Case& facts, NetnsId netns,
                                                             std::string_view device, std::string_view name,
                                                             Time time);
// The name that sysctl takes.
std::string sysctl_name(std::string path);
// "ENETUNREACH"
std::string_view errno_name(int error);

}  // namespace dnstrace
