#include "kernel/bpf_results.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <vector>

namespace dnstrace {
namespace {

// For each register, the small constants that it may hold.
using Registers = std::array<uint32_t, 16>;

bool is_wide(const bpf_insn& instruction) {
  return BPF_CLASS(instruction.code) == BPF_LD && BPF_MODE(instruction.code) == BPF_IMM;
}

bool is_jump(const bpf_insn& instruction) {
  return BPF_CLASS(instruction.code) == BPF_JMP || BPF_CLASS(instruction.code) == BPF_JMP32;
}

// The kernel has a code of its own for a tail call, and shows it as a call.
bool is_call(const bpf_insn& instruction) {
  return is_jump(instruction) && BPF_OP(instruction.code) == BPF_CALL;
}

void execute(const bpf_insn& instruction, Registers& registers) {
  const int kind = BPF_CLASS(instruction.code);
  const auto constant = static_cast<uint32_t>(instruction.imm);
  const uint32_t immediate = constant < 32 ? 1U << constant : 0;
  uint32_t& destination = registers[instruction.dst_reg];
  if (is_call(instruction)) {
    std::fill_n(registers.begin(), BPF_REG_6, kAnyResult);
  } else if ((kind == BPF_ALU || kind == BPF_ALU64) && BPF_OP(instruction.code) == BPF_MOV &&
             instruction.off == 0) {
    destination = BPF_SRC(instruction.code) == BPF_X ? registers[instruction.src_reg] : immediate;
  } else if (is_wide(instruction) && instruction.src_reg == 0) {
    destination = immediate;
  } else if (kind == BPF_STX && BPF_MODE(instruction.code) != BPF_MEM) {
    // An atomic operation may fetch into any of these.
    destination = registers[instruction.src_reg] = registers[BPF_REG_0] = kAnyResult;
  } else if (kind != BPF_ST && kind != BPF_STX && !is_jump(instruction)) {
    destination = kAnyResult;
  }
}

}  // namespace

uint32_t possible_results(std::span<const bpf_insn> code) {
  if (code.empty()) return kAnyResult;
  std::vector<std::optional<Registers>> before(code.size());
  before[0].emplace().fill(kAnyResult);
  std::set<size_t> changed{0};
  uint32_t results = 0;
  const auto flow_to = [&](size_t place, const Registers& registers) {
    if (place >= code.size()) {
      results = kAnyResult;
      return;
    }
    Registers merged = before[place].value_or(Registers());
    for (size_t i = 0; i < merged.size(); i++) merged[i] |= registers[i];
    if (before[place] != merged) changed.insert(place);
    before[place] = merged;
  };
  while (!changed.empty() && results != kAnyResult) {
    const size_t place = changed.extract(changed.begin()).value();
    const bpf_insn& instruction = code[place];
    Registers registers = *before[place];
    execute(instruction, registers);
    if (!is_jump(instruction) || is_call(instruction)) {
      flow_to(place + (is_wide(instruction) ? 2 : 1), registers);
    } else if (BPF_OP(instruction.code) == BPF_EXIT) {
      results |= registers[BPF_REG_0];
    } else if (instruction.code == (BPF_JMP | BPF_JA | BPF_X)) {
      results = kAnyResult;
    } else {
      flow_to(place + 1 + (instruction.code == (BPF_JMP32 | BPF_JA) ? instruction.imm : instruction.off),
              registers);
      if (BPF_OP(instruction.code) != BPF_JA) flow_to(place + 1, registers);
    }
  }
  return results;
}

}  // namespace dnstrace
