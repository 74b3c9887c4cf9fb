// Reads nf_tables, which holds the rules of nft and of iptables-nft.
#pragma once

#include "node/rules/parsed_rule.h"

namespace dnstrace {

class Nftables {
 public:
  // Fails with ENOENT while nf_tables is not loaded, since any request would load it.
  static Result<Nftables> open(const Netns& netns);

  // Changes whenever the namespace's ruleset does.
  Result<uint32_t> generation();
  bool has_chain(const Table& table, const std::string& chain);
  Result<ParsedRule> rule(const Table& table, const std::string& chain, uint64_t handle);

  // A commit during one of these may hide or repeat items; it shows as a new generation.
  Result<std::vector<BaseChain>> base_chains();
  Result<std::vector<ParsedRule>> chain(const Table& table, const std::string& name);
  Result<std::vector<SetElement>> set(const Table& table, const std::string& name);

 private:
  explicit Nftables(Netlink netlink) : netlink_(std::move(netlink)) {}

  Status ask(NetlinkRequest& request, const std::function<void(uint8_t family, const Attributes&)>& visit);

  Netlink netlink_;
};

}  // namespace dnstrace
