// What a dropping rule is there for. Opening the firewall is the wrong fix for most rules that a network
// plugin or kube-proxy writes: they only catch what some other fault has sent their way.
#pragma once

#include <string_view>

#include "model/rules.h"

namespace dnstrace {

enum class RuleMeaning : uint8_t {
  firewall,
  network_policy,
  pod_not_programmed,
  reverse_path,
  no_such_service,
};

// `tracked` says that conntrack took the packet for valid.
RuleMeaning meaning_of(const Rule& rule, bool tracked);
// For a daemon's own firewall rule, what to change in that daemon. Empty for any other.
std::string_view owners_fix(const Rule& rule, bool tracked);

// Calico's nftables mode puts the layer in front of each name.
bool is_named(std::string_view chain, std::initializer_list<std::string_view> prefixes);
// A chain of one policy's rules, and the chain that applies a pod's policies.
bool is_policy_chain(std::string_view chain);
bool is_pod_chain(std::string_view chain);

}  // namespace dnstrace
