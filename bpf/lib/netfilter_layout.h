// Reads the structs of nf_tables and x_tables. They belong to modules, which have no BTF before Linux 5.11;
// there the offsets of 5.10 are used, and user space checks the result against the real ruleset.
#pragma once

#include "lib/hook.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct nft_table___dt {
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
struct immediate_expression {
  const void* ops;
  __u32 verdict;
  __u32 rest_of_data[3];
  __u8 destination_register;
};

enum {
  OLD_CHAIN_TABLE = 64,
  OLD_CHAIN_NAME = 88,
  OLD_POLICY_BEFORE_CHAIN = 16,
  OLD_TABLE_FAMILY_PAST_HASH = 100,
  OLD_TABLE_NAME_PAST_HASH = 104,
  OLD_OPS_SIZE = 16,
  OLD_XT_TABLE_NAME = 56,

};

static __always_inline void read_base_chain(const void* base, struct dt_filter_record* record) {
  const char* table_name;
  const char* chain_name;
  if (bpf_core_type_exists(struct nft_base_chain___dt)) {
    const struct nft_chain___dt* chain = base;
    const struct nft_table___dt* table = BPF_CORE_READ(chain, table);
    const __s64 policy = (__s64)bpf_core_field_offset(struct nft_base_chain___dt, policy) -
                         bpf_core_field_offset(struct nft_base_chain___dt, chain);
    record->policy_drops = !PEEK(__u8, base, policy);
    record->family = BPF_CORE_READ_BITFIELD_PROBED(table, family);
    table_name = BPF_CORE_READ(table, name);
    chain_name = BPF_CORE_READ(chain, name);
  } else {
    const char* table = PEEK(const char*, base, OLD_CHAIN_TABLE) + bpf_core_type_size(struct rhltable);
    record->guessed_layout = true;
    record->policy_drops = !PEEK(__u8, base, -OLD_POLICY_BEFORE_CHAIN);
    record->family = PEEK(__u8, table, OLD_TABLE_FAMILY_PAST_HASH) & 0x3f;
    table_name = PEEK(const char*, table, OLD_TABLE_NAME_PAST_HASH);
    chain_name = PEEK(const char*, base, OLD_CHAIN_NAME);
  }
  bpf_probe_read_kernel_str(record->table, sizeof(record->table), table_name);
  bpf_probe_read_kernel_str(record->chain, sizeof(record->chain), chain_name);
}

static __always_inline void read_legacy_table(const void* table, struct dt_filter_record* record) {
  __u32 offset = OLD_XT_TABLE_NAME;
  if (bpf_core_field_exists(struct xt_table___dt, name)) {
    offset = bpf_core_field_offset(struct xt_table___dt, name);
  } else {
    record->guessed_layout = true;
  }
  bpf_probe_read_kernel_str(record->table, sizeof(record->table), (const char*)table + offset);
}

// A global function (rules.bpf.c). The handle of the rule that ends with this expression, or zero.
__u64 find_rule_handle(__u64 expression);
