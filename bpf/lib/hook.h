// Declares hooks. Every file in probes/ is compiled twice: with TYPED=1 into fentry, fexit and BTF
// tracepoint programs, which load kernel fields directly, and with TYPED=0 into kprobes and plain raw
// tracepoints, which read them as lib/memory.h does. User space picks one form for each hook.
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "lib/memory.h"

// A file whose hooks share their functions with other hooks defines this, to give its programs other names.
#ifndef PROGRAM
#define PROGRAM(form, name) form##_##name
#endif

// The arguments of a call whose return is hooked.
struct call {
  void* args[3];
  void* result;  // for a function that returns a pointer
};

static __always_inline bool always(const struct call* call) {
  return call != NULL;
}

#if TYPED

// The sections are fentry and fexit under other names: see userspace/capture/bpf_object.cpp.
#define READ(pointer, field) ((pointer)->field)
#define ARG(n) ((void*)ctx[(n)-1])
#define ON_TRACEPOINT(name) SEC("tp_btf/" #name) int PROGRAM(typed, name)(__u64 * ctx)
#define ON_ENTRY(name) SEC("dt_entry/" #name) int PROGRAM(typed, name)(__u64 * ctx)
#define ON_RETURN(name, arity, wanted, handler)                                                      \
  SEC("dt_exit/" #name) int PROGRAM(typed, name)(__u64 * ctx) {                                      \
    const struct call call = {{ARG(1), ARG(2), (arity) > 2 ? ARG(3) : (void*)0}, (void*)ctx[arity]}; \
    (void)(wanted);                                                                                  \
    handler(&call, (int)ctx[arity]);                                                                 \
    return 0;                                                                                        \
  }

#else

#define READ(pointer, field) FETCH(pointer, field)
#define ARG(n) ((void*)PT_REGS_PARM##n(ctx))
#define ON_TRACEPOINT(name) SEC("raw_tp/" #name) int PROGRAM(plain, name)(__u64 * ctx)
#define ON_ENTRY(name) SEC("kprobe/" #name) int PROGRAM(plain, name)(struct pt_regs * ctx)
#define ON_RETURN(name, arity, wanted, handler)                                  \
  ON_ENTRY(name) {                                                               \
    const struct call call = {.args = {ARG(1), ARG(2), ARG(3)}};                 \
    save_call(PT_REGS_SP(ctx) + RETURN_ADDRESS_SIZE, &call, wanted(&call));      \
    return 0;                                                                    \
  }                                                                              \
  SEC("kretprobe/" #name) int PROGRAM(return, name)(struct pt_regs * ctx) {      \
    struct call call = {.result = (void*)PT_REGS_RC(ctx)};                       \
    if (take_call(PT_REGS_SP(ctx), &call)) handler(&call, (int)PT_REGS_RC(ctx)); \
    return 0;                                                                    \
  }

#ifdef __TARGET_ARCH_x86
enum { RETURN_ADDRESS_SIZE = 8 };
#else
enum { RETURN_ADDRESS_SIZE = 0 };
#endif

// Calls are keyed by the caller's stack pointer, which survives nesting, preemption and migration.
static __always_inline void save_call(__u64 stack, const struct call* call, bool wanted) {
  struct dt_saved_call* saved = &saved_calls[spread((__u32)stack, CALL_SLOT_BITS)];
  if (wanted) {
    saved->stack = stack;
    __builtin_memcpy(saved->args, call->args, sizeof(saved->args));
  } else if (saved->stack == stack) {
    saved->stack = 0;
  }
}

static __always_inline bool take_call(__u64 stack, struct call* call) {
  struct dt_saved_call* saved = &saved_calls[spread((__u32)stack, CALL_SLOT_BITS)];
  __builtin_memcpy(call->args, saved->args, sizeof(saved->args));
  barrier();
  if (saved->stack != stack) return false;
  saved->stack = 0;
  return true;
}

#endif
