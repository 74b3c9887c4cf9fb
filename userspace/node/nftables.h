// Reads nf_tables, which holds the rules of nft and of iptables-nft.
#pragma once

#include <map>

#include "kernel/netns.h"
#include "model/node_state.h"

namespace dnstrace {

// Changes whenever the namespace's ruleset does.
Result<uint32_t> read_nft_generation(const Netns& netns);
bool nft_chain_exists(const Netns& netns, uint8_t family, const std::string& table, const std::string& chain);
// The rules that can drop a packet, by handle.
Result<std::map<uint64_t, NftRule>> read_dropping_nft_rules(const Netns& netns, uint8_t family,
                                                            const std::string& table);

}  // namespace dnstrace
