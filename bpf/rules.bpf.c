// A verdict is its rule's last expression, and the rule's header, which precedes the expressions, holds
// their total length. So the header is the nearest earlier word that states its own distance from the end.
#include "lib/netfilter_layout.h"

enum { MAX_RULE_WORDS = 192 };

// Global, so that the verifier does not walk it for each turn of the loop.
__noinline __u64 handle_if_header(__u64 address, __u64 rule_end) {
  __u64 words[2];
  bpf_probe_read_kernel(words, sizeof(words), (void*)address);
  // Linux 5.17 packed rules as {last:1, length:12, handle:42}; before, {handle:42, mask:2, length:12}.
  const bool packed = bpf_core_type_exists(struct nft_rule_dp___dt);
  const __u64 length = (packed ? words[0] >> 1 : words[0] >> 44) & 0xfff;
  const __u64 handle = (packed ? words[0] >> 13 : words[0]) & ((1ULL << 42) - 1);
  // An expression starts with a kernel pointer, and no table has seen four billion rules.
  return address + 8 + length == rule_end && words[1] >> 48 == 0xffff && handle >> 32 == 0 ? handle : 0;
}

__noinline __u64 find_rule_handle(__u64 expression) {
  const void* ops = PEEK(const void*, expression, 0);
  const __u32 size = bpf_core_type_exists(struct nft_expr_ops___dt)
                         ? BPF_CORE_READ((const struct nft_expr_ops___dt*)ops, size)
                         : PEEK(__u32, ops, OLD_OPS_SIZE);
  for (__u64 words = 1; words <= MAX_RULE_WORDS; words++) {
    const __u64 handle = handle_if_header(expression - words * 8, expression + size);
    if (handle) return handle;
  }
  return 0;
}
