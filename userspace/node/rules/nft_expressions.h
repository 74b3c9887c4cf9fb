// Makes sense of nf_tables' chains, rules and set elements, as netlink gives them.
#pragma once

#include "node/rules/parsed_rule.h"

namespace dnstrace {

ParsedRule parse_nft_rule(const Attributes& rule, uint8_t family);
SetElement parse_nft_element(const Attributes& element);
// Nothing for a chain that is on no hook.
std::optional<BaseChain> parse_nft_base_chain(const Attributes& chain, uint8_t family);

}  // namespace dnstrace
