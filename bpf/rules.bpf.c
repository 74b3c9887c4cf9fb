#include "lib/netfilter_layout.h"
#include "lib/rule_paths.h"

enum { MAX_RULE_WORDS = 192 };

// Global, so that the verifier does not walk it for each turn of the loop.
__noinline __u64 handle_if_header(__u64 address, __u64 rule_end) {
  __u64 words[2];
  copy_words(words, address, sizeof(words));
  // Linux 5.17 packed rules as {last:1, length:12, handle:42}; before, {handle:42, mask:2, length:12}.
  const bool packed = bpf_core_type_exists(struct nft_rule_dp___dt);
  const __u64 length = (packed ? words[0] >> 1 : words[0] >> 44) & 0xfff;
  const __u64 handle = (packed ? words[0] >> 13 : words[0]) & ((1ULL << 42) - 1);
  // An expression starts with a kernel pointer, of which only the top byte is fixed under five-level paging.
  // No table has seen four billion rules.
  return address + 8 + length == rule_end && words[1] >> 56 == 0xff && handle >> 32 == 0 ? handle : 0;
}

// A verdict is its rule's last expression, and the rule's header, which precedes the expressions, holds
// their total length. So the header is the nearest earlier word that states its own distance from the end.
__noinline __u64 find_rule_handle(__u64 expression) {
  const void* ops = PEEK(const void*, expression, 0);
  const __u32 size = bpf_core_type_exists(struct nft_expr_ops___dt)
                         ? FETCH((const struct nft_expr_ops___dt*)ops, size)
                         : PEEK(__u32, ops, OLD_OPS_SIZE);
  __u8* distance = &header_distances[spread(expression, RULE_CACHE_BITS)];
  __u64 handle = *distance ? handle_if_header(expression - *distance * 8, expression + size) : 0;
  for (__u64 words = 1; !handle && words <= MAX_RULE_WORDS; words++) {
    handle = handle_if_header(expression - words * 8, expression + size);
    *distance = words;
  }
  return handle;
}

static __always_inline __u32 path_number(__u64 hash, const struct dt_packet_slot* slot) {
  return (__u32)mix(hash, (__u64)slot->netns << 32 | control.tick) | 1;
}

static __always_inline __u32* described(__u32 path) {
  return &described_paths[spread(path, RULE_CACHE_BITS)];
}

static __always_inline struct dt_rule_record* start_rule_record(enum dt_rule_step step, __u32 path) {
  struct dt_rule_record* record = reserve_record(sizeof(*record));
  if (!record) return NULL;
  __builtin_memset(record, 0, __builtin_offsetof(struct dt_rule_record, table));
  record->type = DT_RECORD_RULE_PATH;
  record->step = step;
  record->path = path;
  record->table[0] = 0;
  record->chain[0] = 0;
  return record;
}

__noinline int describe_jump(__u64 skb, __u32 path, __u32 jump) {
  struct dt_rule_record* record = start_rule_record(DT_RULE_JUMP, path);
  if (!record) return 0;
  record->jump = jump;
  read_chain_name((void*)trail_for((void*)skb)->chains[bounded(jump, DT_MAX_JUMPS)], record);
  submit_record(record);
  return 1;
}

__noinline __u32 name_nft_path(__u64 skb, __u64 base_chain) {
  const struct dt_packet_slot* slot = slot_for((void*)skb);
  const struct dt_trail* trail = trail_for((void*)skb);
  // Another packet may have taken the trail over.
  const __u32 jumps = trail->packet == slot->packet ? slot->jumps : 0;
  const __u64 handle = slot->decider ? find_rule_handle(slot->decider) : 0;
  const __u64 hash = mix(mix(base_chain ^ handle << 16, jumps ? trail->hash : 0), slot->decider);
  const __u32 path = path_number(mix(hash, table_version((void*)base_chain)), slot);
  if (*described(path) == path) return path;

  for (__u32 jump = 0; jump < DT_MAX_JUMPS && jump < jumps; jump++) {
    if (!describe_jump(skb, path, jump)) return path;
  }
  struct dt_rule_record* record = start_rule_record(DT_RULE_NFT, path);
  if (!record) return path;
  record->netns = slot->netns;
  record->jump = jumps;
  record->by_rule = slot->decider != 0;
  record->rule_handle = handle;
  read_base_chain((void*)base_chain, record);
  submit_record(record);
  *described(path) = path;
  return path;
}

__noinline __u32 name_legacy_path(__u64 skb, __u64 hook_state, __u64 table) {
  const struct dt_packet_slot* slot = slot_for((void*)skb);
  const struct nf_hook_state* state = (void*)hook_state;
  const __u8 hook = BPF_CORE_READ_BITFIELD_PROBED(state, hook);
  const __u32 path = path_number(mix(table, hook), slot);
  struct dt_rule_record* record = *described(path) == path ? NULL : start_rule_record(DT_RULE_LEGACY, path);
  if (!record) return path;
  record->netns = slot->netns;
  record->hook = hook;
  record->family = BPF_CORE_READ(state, pf);
  read_legacy_table((void*)table, record);
  submit_record(record);
  *described(path) = path;
  return path;
}
