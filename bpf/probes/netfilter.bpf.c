// Netfilter decides to drop a packet. These hooks may run after the packet was freed, so they use its
// address and nothing in it.
#include "lib/netfilter_layout.h"
#include "lib/tracking.h"

enum { VERDICT_DROP = 0, VERDICT_STOLEN = 2, VERDICT_MASK = 0xff };

static __always_inline const struct sk_buff* packet_of(const struct packet_info* info) {
#if TYPED
  return info->skb;
#else
  return PEEK(const struct sk_buff*, info, 0);
#endif
}

static __always_inline struct dt_filter_record* start_filter(const void* skb, enum dt_filter_step step) {
  struct dt_filter_record* record = reserve_record(sizeof(*record));
  if (!record) return NULL;
  __builtin_memset(record, 0, __builtin_offsetof(struct dt_filter_record, table));
  record->type = DT_RECORD_FILTER;
  record->step = step;
  record->packet = slot_for(skb)->packet;
  record->table[0] = 0;
  record->chain[0] = 0;
  return record;
}

static __always_inline void report_rule(const void* expression, const void* skb) {
  const __u64 handle = find_rule_handle(address_of(expression));
  struct dt_filter_record* record = start_filter(skb, DT_FILTER_NFT_RULE);
  if (!record) return;
  record->rule_handle = handle;
  submit_record(record);
}

// Expressions are called as (expression, registers, packet info).
ON_ENTRY(nft_immediate_eval) {
  const void* skb = packet_of(ARG(3));
  if (!is_followed(skb)) return 0;
  const struct immediate_expression immediate = PEEK(struct immediate_expression, ARG(1), 0);
  if (!immediate.destination_register && immediate.verdict == VERDICT_DROP) report_rule(ARG(1), skb);
  return 0;
}

static __always_inline int on_reject(const void* expression, const struct packet_info* info) {
  const void* skb = packet_of(info);
  if (is_followed(skb)) report_rule(expression, skb);
  return 0;
}

ON_ENTRY(nft_reject_inet_eval) {
  return on_reject(ARG(1), ARG(3));
}

ON_ENTRY(nft_reject_ipv4_eval) {
  return on_reject(ARG(1), ARG(3));
}

ON_ENTRY(nft_reject_ipv6_eval) {
  return on_reject(ARG(1), ARG(3));
}

static __always_inline bool evaluates_followed(const struct call* call) {
  return is_followed(packet_of(call->args[2]));
}

static __always_inline void after_expression(const struct call* call) {
  const void* skb = packet_of(call->args[2]);
  if (is_followed(skb) && PEEK(__u32, call->args[1], 0) == VERDICT_DROP) report_rule(call->args[0], skb);
}

#define AFTER_EXPRESSION(call, result) after_expression(call)
ON_RETURN(nft_target_eval_xt, 3, evaluates_followed, AFTER_EXPRESSION)
ON_RETURN(nft_lookup_eval, 3, evaluates_followed, AFTER_EXPRESSION)

static __always_inline bool filters_followed(const struct call* call) {
  return is_followed(packet_of(call->args[0]));
}

// Since Linux 6.7 the chain frees the packet itself, and reports it as stolen with an error.
static __always_inline void after_chain(const struct call* call, int verdict) {
  const int code = verdict & VERDICT_MASK;
  if (code != VERDICT_DROP && (code != VERDICT_STOLEN || verdict == VERDICT_STOLEN)) return;
  const void* skb = packet_of(call->args[0]);
  if (!is_followed(skb)) return;
  struct dt_filter_record* record = start_filter(skb, DT_FILTER_NFT_CHAIN);
  if (!record) return;
  read_base_chain(call->args[1], record);
  submit_record(record);
}

ON_RETURN(nft_do_chain, 2, filters_followed, after_chain)

// The arguments were (skb, state, table) and became (table, skb, state) in Linux 5.16. Whichever is a
// followed packet tells the two apart, on kernels without module BTF too.
static __always_inline bool legacy_filters_followed(const struct call* call) {
  return is_followed(call->args[0]) || is_followed(call->args[1]);
}

static __always_inline void report_legacy(const void* skb, const struct nf_hook_state* state,
                                          const void* table) {
  struct dt_filter_record* record = start_filter(skb, DT_FILTER_LEGACY_TABLE);
  if (!record) return;
  record->hook = BPF_CORE_READ_BITFIELD_PROBED(state, hook);
  record->family = BPF_CORE_READ(state, pf);
  read_legacy_table(table, record);
  submit_record(record);
}

static __always_inline void after_legacy_table(const struct call* call, int verdict) {
  if ((verdict & VERDICT_MASK) != VERDICT_DROP) return;
  if (is_followed(call->args[1])) {
    report_legacy(call->args[1], call->args[2], call->args[0]);
  } else if (is_followed(call->args[0])) {
    report_legacy(call->args[0], call->args[1], call->args[2]);
  }
}

ON_RETURN(ipt_do_table, 3, legacy_filters_followed, after_legacy_table)
ON_RETURN(ip6t_do_table, 3, legacy_filters_followed, after_legacy_table)
