// The facts that a cause is tested against, and the phrases that causes share.
#pragma once

#include "analysis/diagnosis.h"

namespace dnstrace {

struct Case {
  const Journey& journey;
  Visibility visibility;
  const AnalysisSettings& settings;
  NodeState& node;
  Outcome outcome = Outcome::unknown;

  // The reply's fate if there was a reply, else the request's. Null if no packet existed.
  const Fate* last_fate() const;
  // The same, only if a hook saw it dropped and that is the outcome.
  const Fate* dropped() const;
  bool found_no_socket(const Fate& fate) const;
  bool reply_found_client_gone() const;
  std::optional<Duration> latency() const;
  Endpoint backend() const;
  // The name of the process whose socket took the request; empty if unknown.
  std::string server_process() const;

  // "the query", "the answer", "the probe's SYN"
  std::string_view packet_name() const;
  // "dnsmasq at 10.244.2.9:53"
  std::string server_name() const;
  // "on the node", "in netns web"
  std::string place(NetnsId netns) const;
  // Makes a command run in that namespace.
  std::string command_in(NetnsId netns, std::string_view command) const;
};

// "ENETUNREACH"
std::string_view errno_name(int error);
// Null for an empty text.
Evidence::Value text_or_null(std::string_view text);

}  // namespace dnstrace
