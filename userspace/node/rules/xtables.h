// The matches and targets of iptables, which both engines run.
#pragma once

#include "node/rules/parsed_rule.h"

namespace dnstrace {

struct Extension {
  std::string name;
  uint32_t revision = 0;
  ByteSpan data;
};

void add_match(const Extension& match, ParsedRule& rule);
void add_target(const Extension& target, bool ipv6, ParsedRule& rule);

}  // namespace dnstrace
