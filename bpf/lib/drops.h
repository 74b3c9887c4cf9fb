// Reads what is left of a packet that the kernel drops.
#pragma once

#include "lib/report.h"

enum { FRAME_FOR_OTHER_HOST = 3, CONNTRACK_CONFIRMED = 8 };

// A global function (drops.bpf.c), so that the verifier does not walk the rest of the hook for each set of
// notes. Returns dt_notes, and in the upper half the latest redirect's target.
__u64 take_cpu_notes(__u64 device);

static __always_inline void read_tc_words(struct dt_packet_record* record, const struct sk_buff* skb) {
  __u32 words[3];
  // The queueing layer's eight bytes come before the five words that programs may use.
  bpf_probe_read_kernel(words, sizeof(words), (const char*)__builtin_preserve_access_index(&skb->cb) + 16);
#pragma unroll
  for (int i = 0; i < 3; i++) record->details.tc_words[i] = words[i];
}

static __always_inline void describe_remains(struct dt_packet_record* record, const struct sk_buff* skb) {
  const struct sk_buff* plain = (void*)address_of(skb);
  record->details.length = READ(skb, len);
  if (READ(skb, skb_iif)) record->notes |= DT_NOTE_CAME_IN;
  if (BPF_CORE_READ_BITFIELD_PROBED(plain, pkt_type) == FRAME_FOR_OTHER_HOST) {
    record->notes |= DT_NOTE_OTHER_HOST;
    bpf_probe_read_kernel(record->details.mac, sizeof(record->details.mac),
                          (void*)(address_of(READ(skb, head)) + READ(skb, mac_header)));
  }
  read_tc_words(record, plain);
  if (bpf_core_field_exists(skb->_nfct) && bpf_core_type_exists(struct nf_conn) && record->conntrack) {
    const struct nf_conn* entry = (void*)(READ(skb, _nfct) & ~(__u64)CONNTRACK_INFO_MASK);
    if (FETCH(entry, status) & CONNTRACK_CONFIRMED) record->notes |= DT_NOTE_OLD_ENTRY;
  }
}

static __always_inline __u32 drop_reason_in(const __u64* ctx) {
  if (!settings.has_drop_reason) return 0;
  // Hidden from the compiler, which would otherwise load it on kernels that do not pass it.
  __u64 reason;
  asm volatile("%0 = *(u64 *)(%1 + 16)" : "=r"(reason) : "r"(ctx));
  return reason;
}

// Many drivers free a packet that they have sent just as they would one that they drop. So a packet that was
// last seen going to a card's driver has left, unless a reason says otherwise. Only cards have a parent
// device; tunnels, veths and other software devices free properly.
static __always_inline bool was_taken_by_card(const struct sk_buff* skb, __u32 reason) {
  const struct dt_packet_slot* slot = slot_for(skb);
  if (slot->skb != skb || slot->in_stack || slot->ended || reason != settings.unspecified_reason)
    return false;
  const struct sk_buff* plain = (void*)address_of(skb);
  const struct net_device* dev = BPF_CORE_READ(plain, dev);
  // A bond or a VLAN passes it on to the card's queue, which may drop it.
  return (__u16)BPF_CORE_READ(dev, ifindex) == slot->sent_on && BPF_CORE_READ(dev, dev.parent) != NULL;
}

// The same where no hook saw it go to the driver, which a stalled card may free long after a waking. A frame
// that is on its way out has its link header in front.
static __always_inline bool may_have_left_unseen(const struct sk_buff* skb, __u32 reason) {
  if (reason != settings.unspecified_reason) return false;
  const struct dt_packet_slot* slot = slot_for(skb);
  if (control.path_hooked_at && slot->skb == skb && slot->seen_at > control.path_hooked_at) return false;
  const struct sk_buff* plain = (void*)address_of(skb);
  return address_of(READ(skb, data)) < network_header_of(skb) &&
         BPF_CORE_READ(plain, dev, dev.parent) != NULL;
}

// A flood or a mirror makes copies that share their data. So does TCP, which keeps what it has sent, but the
// upper half of the count holds those.
static __always_inline bool has_twin(const struct sk_buff* skb) {
  const struct skb_shared_info* shared = (void*)(address_of(READ(skb, head)) + READ(skb, end));
  const __u32 sharers = BPF_CORE_READ(shared, dataref.counter);
  return (sharers & 0xffff) > 1 + (sharers >> 16);
}

static __always_inline void describe_drop(struct dt_packet_record* record, const struct sk_buff* skb,
                                          __u64 location, __u32 reason) {
  place_of_packet(record, skb);
  describe_remains(record, skb);
  record->drop.location = location;
  record->drop.reason = reason;
  const struct dst_entry* route = route_of(skb);
  record->drop.route_error = FETCH(route, error);
}
