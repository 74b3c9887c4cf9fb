// Reads kernel memory by address.
//
// A helper call costs some 200 instructions. Since Linux 6.2 bpf_rdonly_cast() turns any address into a
// pointer that plain loads may use, with faults caught, for about ten. Some older kernels refuse a program
// that so much as names that function, so user space puts it in place of a placeholder where the kernel has
// it.
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>

#include "lib/state.h"

// The BTF id of a struct of plain bytes, or zero if the kernel cannot cast.
static __always_inline __u64 bytes_type(void) {
  __u64 id;
  asm("%0 = %1" : "=r"(id) : "i"(DT_TYPE_PLACEHOLDER));
  return id;
}

// The same if the trace may stand by and only a packet's ports matter then; otherwise zero.
static __always_inline __u64 standby_bytes_type(void) {
  __u64 id;
  asm("%0 = %1" : "=r"(id) : "i"(DT_STANDBY_TYPE_PLACEHOLDER));
  return id;
}

// Only if there is such a type, and for the first 64 bytes.
static __always_inline const void* readable_as(__u64 address, __u64 type) {
  const void* (*const cast)(__u64, __u64) = (void*)DT_CAST_PLACEHOLDER;
  return cast(address, type);
}

static __always_inline const void* readable(__u64 address) {
  return readable_as(address, bytes_type());
}

// `size` is a constant multiple of eight.
static __always_inline void copy_words(void* target, __u64 address, __u32 size) {
  if (!bytes_type()) {
    bpf_probe_read_kernel(target, size, (void*)address);
    return;
  }
  __builtin_memcpy(__builtin_assume_aligned(target, 8), __builtin_assume_aligned(readable(address), 8), size);
}

// The verifier allows little arithmetic on a pointer, and global functions take only numbers. A value
// that has been negated is a number.
static __always_inline __u64 address_of(const void* pointer) {
  __u64 number = (__u64)pointer;
  asm("%0 = -%0\n%0 = -%0" : "+r"(number));
  return number;
}

// Reads a value at a place that BTF does not describe.
#define PEEK(type, base, offset)                             \
  ({                                                         \
    const char* place = (const char*)(base) + (offset);      \
    bytes_type() ? *(type const*)readable((__u64)place) : ({ \
      type peeked;                                           \
      bpf_probe_read_kernel(&peeked, sizeof(type), place);   \
      peeked;                                                \
    });                                                      \
  })

// Reads a field through a pointer of which the verifier need know nothing.
#define FETCH(pointer, field)                                                      \
  (bytes_type() ? *(typeof(&(pointer)->field))readable((__u64) & (pointer)->field) \
                : BPF_CORE_READ(pointer, field))
#define FETCH_WORDS(target, pointer, field) copy_words(target, (__u64) & (pointer)->field, sizeof(*(target)))
