// The hooks in bpf/probes, and what cannot be seen without each.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/event.h"

namespace dnstrace {

struct Hook {
  enum class Type : uint8_t { tracepoint, entry, exit };
  std::string_view name;
  Type type = Type::entry;
  HookRole role = HookRole::none;
  std::string_view shows;
  std::string_view module;  // empty if it is always in the kernel proper
  unsigned arity = 0;       // of an exit hook, whose program finds the return value after the arguments
  bool optional = false;    // nothing is missed on a kernel that lacks the function
};

std::span<const Hook> all_hooks();

// A function that shows the module to be built into the kernel, where no list of loaded modules has it.
std::string_view witness_of(std::string_view module);

// Not a hook, but --without takes it: reading payloads from page fragments outside tc.
constexpr std::string_view kPageReading = "page-reading";
// Nor is this: reading kernel memory without helper calls.
constexpr std::string_view kDirectReading = "direct-reading";

// What --without takes.
std::vector<std::string> removable_hooks();

}  // namespace dnstrace
