// Which XDP or tc program dropped or changed a packet, and the words for it.
#pragma once

#include "diagnose/case.h"

namespace dnstrace {

struct BlamedPrograms {
  std::string words;  // "classify (id 7), which entry (id 5) calls"
  std::vector<Evidence> evidence;
};

// The kernel does not say which program of a chain of tail calls ran last. So this names those, attached or
// called, whose instructions can give the result.
BlamedPrograms blame_programs(const Case& facts, const std::vector<Program>& attached, std::string_view hook,
                              const Hop& drop, uint32_t result, std::string_view verdict);

// A change of a packet's addresses or ports that only a program can have made.
struct Rewrite {
  std::string words;  // "tc program nat (id 7) at veth1 on the node changed its destination from ... to ..."
  std::string confirm;
  std::vector<Evidence> evidence;
};

std::optional<Rewrite> rewrite_by_program(const Case& facts, const Fate& fate);

}  // namespace dnstrace
