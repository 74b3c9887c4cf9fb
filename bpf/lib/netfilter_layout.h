// Reads the structs of nf_tables and x_tables. They belong to modules, which have no BTF before Linux 5.11;
// there the offsets of 5.10 are used, and user space checks the result against the real ruleset.
#pragma once

#include "lib/hook.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct nft_table___dt {
  __u64 hgenerator;
  __u16 family : 6;
  char* name;
};
struct nft_chain___dt {
  struct nft_table___dt* table;
  char* name;
};
struct nft_base_chain___dt {
  __u8 policy;
  struct nft_chain___dt chain;
};
struct nft_expr_ops___dt {
  unsigned int size;
};
struct nft_rule_dp___dt {
  unsigned char data[1];
};
struct xt_table___dt {
  char name[32];
};
#pragma clang attribute pop

// The same in every kernel.
struct packet_info {
  const struct sk_buff* skb;
};
struct rule_verdict {
  __s32 code;
  __u64 chain;
};
struct immediate_expression {
  const void* ops;
  struct rule_verdict verdict;
  __u8 destination_register;
};

enum {
  OLD_TABLE_COUNTER_PAST_HASH = 80,
  OLD_CHAIN_TABLE = 64,
  OLD_CHAIN_NAME = 88,
  OLD_POLICY_BEFORE_CHAIN = 16,
  OLD_TABLE_FAMILY_PAST_HASH = 100,
  OLD_TABLE_NAME_PAST_HASH = 104,
  OLD_OPS_SIZE = 16,
  OLD_XT_TABLE_NAME = 56,

};

static __always_inline const char* table_of(const struct nft_chain___dt* chain) {
  if (bpf_core_type_exists(struct nft_base_chain___dt)) return (const char*)FETCH(chain, table);
  return PEEK(const char*, chain, OLD_CHAIN_TABLE) + bpf_core_type_size(struct rhltable);
}

// Changes when the table gains a rule or is made anew: the counter of its handles, and its own handle.
static __always_inline __u64 table_version(const void* chain) {
  __u32 offset = OLD_TABLE_COUNTER_PAST_HASH;
  if (bpf_core_type_exists(struct nft_base_chain___dt))
    offset = bpf_core_field_offset(struct nft_table___dt, hgenerator);
  __u64 numbers[2];
  copy_words(numbers, (__u64)table_of(chain) + offset, sizeof(numbers));
  return numbers[0] ^ numbers[1] << 32;
}

static __always_inline void read_chain_name(const struct nft_chain___dt* chain,
                                            struct dt_rule_record* record) {
  const char* name = bpf_core_type_exists(struct nft_base_chain___dt)
                         ? BPF_CORE_READ(chain, name)
                         : PEEK(const char*, chain, OLD_CHAIN_NAME);
  bpf_probe_read_kernel_str(record->chain, sizeof(record->chain), name);
}

static __always_inline void read_base_chain(const void* base, struct dt_rule_record* record) {
  const struct nft_table___dt* table = (const void*)table_of(base);
  const char* table_name;
  if (bpf_core_type_exists(struct nft_base_chain___dt)) {
    const __s64 policy = (__s64)bpf_core_field_offset(struct nft_base_chain___dt, policy) -
                         bpf_core_field_offset(struct nft_base_chain___dt, chain);
    record->policy_drops = !PEEK(__u8, base, policy);
    record->family = BPF_CORE_READ_BITFIELD_PROBED(table, family);
    table_name = BPF_CORE_READ(table, name);
  } else {
    record->guessed_layout = true;
    record->policy_drops = !PEEK(__u8, base, -OLD_POLICY_BEFORE_CHAIN);
    record->family = PEEK(__u8, table, OLD_TABLE_FAMILY_PAST_HASH) & 0x3f;
    table_name = PEEK(const char*, table, OLD_TABLE_NAME_PAST_HASH);
  }
  bpf_probe_read_kernel_str(record->table, sizeof(record->table), table_name);
  read_chain_name(base, record);
}

static __always_inline void read_legacy_table(const void* table, struct dt_rule_record* record) {
  __u32 offset = OLD_XT_TABLE_NAME;
  if (bpf_core_field_exists(struct xt_table___dt, name)) {
    offset = bpf_core_field_offset(struct xt_table___dt, name);
  } else {
    record->guessed_layout = true;
  }
  bpf_probe_read_kernel_str(record->table, sizeof(record->table), (const char*)table + offset);
}
