// Works out what a BPF program can return, from its instructions.
#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <span>

namespace dnstrace {

constexpr uint32_t kAnyResult = UINT32_MAX;

// A bit for each result from 0 to 31 that may be returned. What is not a constant may be any of them.
uint32_t possible_results(std::span<const bpf_insn> code);

}  // namespace dnstrace
