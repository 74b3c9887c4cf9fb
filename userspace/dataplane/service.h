// A Service, as its proxy has programmed it on the node.
#pragma once

#include "base/time.h"
#include "model/rules.h"

namespace dnstrace {

struct Service {
  // What sends its packets to a backend.
  enum class Balancer : uint8_t { none, netfilter, ipvs, program };
  // Each backend in a BPF map takes system calls to read.
  static constexpr size_t kMostFromMaps = 64;

  Balancer balancer = Balancer::none;  // none if the node knows no such Service
  std::string_view mode;  // as evidence gives it: "iptables", "nftables", "ipvs", "cilium", "calico"
  std::string_view map;   // the BPF map that holds it, as the kernel names it
  std::string name;       // "kube-system/kube-dns"; empty where the mode records none
  std::string port_name;
  std::vector<Endpoint> backends;
  // Whether those are all that the node can translate the address to, and were read from current state.
  bool complete = false;
  bool only_local = false;           // a map says that only backends on this node count
  std::optional<RuleMatch> refusal;  // the rule that refuses its packets, if it has no endpoints
  bool in_legacy_table = false;      // where no hook shows which rule translates
  std::string doubt;  // why a plugin's maps could not say, as in "its map X has a layout that ..."
  Time read_at{};
  Time oldest_copy{};  // of the rules that it was read from, if any

  bool exists() const { return balancer != Balancer::none; }
};

}  // namespace dnstrace
