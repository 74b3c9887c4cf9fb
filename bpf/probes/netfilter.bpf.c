// Netfilter jumps, translates and drops. These hooks may run after the packet was freed, so they use its
// address and nothing in it.
#include "lib/hop_table.h"
#include "lib/netfilter_layout.h"
#include "lib/rule_paths.h"

enum {
  VERDICT_GOTO = -4,
  VERDICT_JUMP = -3,
  VERDICT_DROP = 0,
  VERDICT_ACCEPT = 1,
  VERDICT_STOLEN = 2,
  VERDICT_MASK = 0xff,
};

static __always_inline const struct sk_buff* packet_of(const struct packet_info* info) {
#if TYPED
  return info->skb;
#else
  return PEEK(const struct sk_buff*, info, 0);
#endif
}

static __always_inline void report_drop(const void* skb, __u32 path) {
  const __u64 hops_before = table_hops();
  struct dt_filter_record* record = reserve_record(sizeof(*record));
  if (!record) return;
  *record = (struct dt_filter_record){
      .type = DT_RECORD_FILTER, .path = path, .packet = slot_for(skb)->packet, .table_hops = hops_before};
  submit_record(record);
}

static __always_inline void note_verdict(const void* skb, struct dt_packet_slot* slot, const void* expression,
                                         const struct rule_verdict* verdict) {
  if (verdict->code == VERDICT_DROP) slot->decider = address_of(expression);
  if (verdict->code != VERDICT_JUMP && verdict->code != VERDICT_GOTO) return;
  struct dt_trail* trail = trail_for(skb);
  const __u32 jumps = slot->jumps;
  if (jumps && trail->packet != slot->packet) return;
  trail->packet = slot->packet;
  trail->hash = mix(jumps ? trail->hash : 0, verdict->chain);
  // Past the limit the last place is reused, since the latest jump tells the most.
  const __u32 place = jumps < DT_MAX_JUMPS ? jumps : DT_MAX_JUMPS - 1;
  trail->chains[bounded(place, DT_MAX_JUMPS)] = verdict->chain;
  slot->jumps = place + 1;
}

// Expressions are called as (expression, registers, packet info).
ON_ENTRY(nft_immediate_eval) {
  const void* skb = packet_of(ARG(3));
  struct dt_packet_slot* slot = own_slot_of(skb);
  if (!slot) return 0;
  const struct immediate_expression immediate = PEEK(struct immediate_expression, ARG(1), 0);
  if (!immediate.destination_register) note_verdict(skb, slot, ARG(1), &immediate.verdict);
  return 0;
}

// For expressions that always end their base chain.
#define DECIDES(name)                                                  \
  ON_ENTRY(name) {                                                     \
    const void* skb = packet_of(ARG(3));                               \
    if (is_followed(skb)) slot_for(skb)->decider = address_of(ARG(1)); \
    return 0;                                                          \
  }

DECIDES(nft_reject_inet_eval)
DECIDES(nft_reject_ipv4_eval)
DECIDES(nft_reject_ipv6_eval)
DECIDES(nft_nat_eval)
DECIDES(nft_nat_inet_eval)

static __always_inline bool evaluates_followed(const struct call* call) {
  return is_followed(packet_of(call->args[2]));
}

static __always_inline void after_expression(const struct call* call, bool is_target) {
  const void* skb = packet_of(call->args[2]);
  struct dt_packet_slot* slot = own_slot_of(skb);
  if (!slot) return;
  const struct rule_verdict verdict = PEEK(struct rule_verdict, call->args[1], 0);
  // The targets that accept are those that translate.
  if (is_target && verdict.code == VERDICT_ACCEPT) slot->decider = address_of(call->args[0]);
  note_verdict(skb, slot, call->args[0], &verdict);
}

#define AFTER_TARGET(call, result) after_expression(call, true)
#define AFTER_LOOKUP(call, result) after_expression(call, false)
ON_RETURN(nft_target_eval_xt, 3, evaluates_followed, AFTER_TARGET)
ON_RETURN(nft_lookup_eval, 3, evaluates_followed, AFTER_LOOKUP)

static __always_inline bool filters_followed(const struct call* call) {
  return is_followed(packet_of(call->args[0]));
}

static __always_inline void after_chain(const struct call* call, int verdict) {
  const void* skb = packet_of(call->args[0]);
  struct dt_packet_slot* slot = own_slot_of(skb);
  if (!slot) return;
  // Since Linux 6.7 the chain frees the packet itself, and reports it as stolen with an error.
  const int code = verdict & VERDICT_MASK;
  if (code == VERDICT_DROP || (code == VERDICT_STOLEN && verdict != VERDICT_STOLEN)) {
    report_drop(skb, name_nft_path(address_of(skb), address_of(call->args[1])));
  } else if (slot->decider && !slot->nat_path) {
    slot->nat_path = name_nft_path(address_of(skb), address_of(call->args[1]));
  }
  slot->decider = 0;
  slot->jumps = 0;
}

ON_RETURN(nft_do_chain, 2, filters_followed, after_chain)

// The arguments were (skb, state, table) and became (table, skb, state) in Linux 5.16. Whichever is a
// followed packet tells the two apart, on kernels without module BTF too.
static __always_inline bool legacy_filters_followed(const struct call* call) {
  return is_followed(call->args[0]) || is_followed(call->args[1]);
}

static __always_inline void report_legacy(const void* skb, const void* state, const void* table) {
  report_drop(skb, name_legacy_path(address_of(skb), address_of(state), address_of(table)));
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
