// Reads the tables of iptables-legacy. (libiptc would do it, but is under the GPL.)
#pragma once

#include <map>

#include "node/rules/parsed_rule.h"

struct ipt_getinfo;

namespace dnstrace {

// A built-in chain ends with its policy, as a rule without a number.
using LegacyChains = std::map<std::string, std::vector<ParsedRule>>;

// From the kernel's answers to IPT_SO_GET_INFO and IPT_SO_GET_ENTRIES.
LegacyChains parse_legacy_table(uint8_t family, const ipt_getinfo& info, ByteSpan entries);

// The tables that are in use.
std::vector<Table> legacy_tables(const Netns& netns);
Result<LegacyChains> read_legacy_table(const Netns& netns, const Table& table);
// The size in bytes of each table in use, which is cheap to get and changes with nearly every edit.
std::map<Table, uint32_t> legacy_table_sizes(const Netns& netns);

}  // namespace dnstrace
