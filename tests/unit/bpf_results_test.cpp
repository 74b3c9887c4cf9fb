#include "kernel/bpf_results.h"

#include <gtest/gtest.h>

#include <vector>

namespace dnstrace {
namespace {

constexpr bpf_insn kExit{BPF_JMP | BPF_EXIT};
constexpr bpf_insn kCall{BPF_JMP | BPF_CALL};
constexpr bpf_insn kSkipOneIfZero{BPF_JMP | BPF_JEQ | BPF_K, BPF_REG_1, 0, 1};

bpf_insn set_register(uint8_t target, int32_t value) {
  return {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = static_cast<uint8_t>(target & 0xf), .imm = value};
}

uint32_t results_of(const std::vector<bpf_insn>& code) {
  return possible_results(code);
}

TEST(BpfResults, FollowsConstantsThroughBranchesAndCalls) {
  const bpf_insn return_r6{BPF_ALU | BPF_MOV | BPF_X, BPF_REG_0, BPF_REG_6};
  EXPECT_EQ(results_of({set_register(6, 1), kSkipOneIfZero, set_register(6, 2), kCall, return_r6, kExit}),
            0b110);
  EXPECT_EQ(results_of({set_register(0, 2), set_register(0, -1), kExit}), 0);
}

TEST(BpfResults, WhatIsNoConstantMayBeAnything) {
  EXPECT_EQ(results_of({set_register(0, 1), kCall, kExit}), kAnyResult);
  EXPECT_EQ(results_of({set_register(0, 1), {BPF_ALU64 | BPF_ADD | BPF_K, BPF_REG_0, 0, 0, 1}, kExit}),
            kAnyResult);
  EXPECT_EQ(results_of({set_register(0, 1), kSkipOneIfZero, kExit}), kAnyResult);
  EXPECT_EQ(results_of({}), kAnyResult);
}

TEST(BpfResults, ALoopEnds) {
  EXPECT_EQ(results_of({set_register(0, 1), {BPF_JMP | BPF_JEQ | BPF_K, BPF_REG_1, 0, -2}, kExit}), 0b10);
}

}  // namespace
}  // namespace dnstrace
