// The words for enumerations. Those that reach JSON are a contract.
#pragma once

#include "model/check.h"

namespace dnstrace {

std::string_view name_of(Kind kind);
std::string_view name_of(Leg leg);
std::string_view name_of(Step step);
std::string_view name_of(Outcome outcome);
std::string_view name_of(Confidence confidence);
std::string_view name_of(Check::Role role);
std::string_view name_of(CheckResult::Status status);
std::string_view name_of(Engine engine);
// "FORWARD"
std::string_view name_of(NetfilterHook hook);
// As nft names it: "ip", "inet".
std::string_view family_name(uint8_t family);
std::string name_of(const Mac& mac);
// These three are empty for `none`.
std::string_view name_of(Conntrack state);
std::string_view name_of(Tunnel tunnel);
std::string_view name_of(Doubt doubt);
// "port unreachable"
std::string name_of(Icmp icmp);

}  // namespace dnstrace
