// The hooks in bpf/probes, and what cannot be seen without each.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dnstrace/event.h"
#include "model/event.h"

namespace dnstrace {

struct KernelModule {
  std::string_view name;
  std::string_view symbol;  // shows that it is built into the kernel, where no list of loaded modules has it
};

// What only some nodes have: other software's BPF programs of a kind, or WireGuard or IPsec.
enum class Feature : uint8_t { socket_program, tc_program, xdp_program, encryption };

// A row of include/dnstrace/hooks.def.
struct Hook {
  enum class Type : uint8_t { entry, exit, tracepoint, attached_elsewhere };

  std::string_view name;    // of the function or the tracepoint
  std::string_view shows;   // what cannot be seen without it
  bool on_standby = false;  // it stays attached then
  Type type = Type::entry;
  unsigned arity = 0;             // of an exit hook, whose program finds the return value after the arguments
  KernelModule module;            // empty if it is always in the kernel proper
  bool optional = false;          // nothing is missed on a kernel that lacks the function
  std::optional<Feature> awaits;  // it is attached only once the node has that
  HookRole role = HookRole::none;  // if a verdict may rest on its silence

  // The rest describe the hop that it reports, if it reports one.
  Step step = Step::hook;
  bool has_next_hop = false;
  Handover handover = Handover::none;
  std::string_view caller;  // the function that a tracepoint is in

  std::string_view function() const { return caller.empty() ? name : caller; }
};

// All but those that are attached elsewhere: the tc programs, and the functions named with --hook.
std::span<const Hook> all_hooks();

// By dt_site.
extern const std::array<Hook, DT_SITE_COUNT> kHopHooks;

// Not a hook, but --without takes it: reading payloads from page fragments outside tc.
constexpr std::string_view kPageReading = "page-reading";
// Nor is this: reading kernel memory without helper calls.
constexpr std::string_view kDirectReading = "direct-reading";
// Nor this: having the kernel look up symbols, in place of reading /proc/kallsyms.
constexpr std::string_view kSymbolLookup = "symbol-lookup";

// What --without takes.
std::vector<std::string> removable_hooks();

}  // namespace dnstrace
