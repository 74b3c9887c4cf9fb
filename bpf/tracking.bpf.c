#include "lib/tracking.h"

enum { NS_PER_TICK = 1000000000 };

// A packet that outstays the timeout has had its verdict, and was likely freed where no hook saw it.
static __always_inline bool is_needed(const struct dt_packet_slot* slot, __u64 time) {
  // On standby, no hook sees a packet leave.
  if (settings.may_stand_by && !control.path_hooked_at && time - slot->seen_at > MAX_LINK_CROSSING_NS)
    return false;
  return slot->skb && slot->in_stack &&
         (__s64)(time - slot->seen_at) < (__s64)settings.flow_ticks * NS_PER_TICK;
}

__noinline int claim_slot(__u64 skb, __u64 time) {
  struct dt_packet_slot* slot = slot_for((void*)skb);
  if ((__u64)slot->skb != skb) {
    struct dt_packet_slot* pair = slots_for((void*)skb);
    const bool first_needed = is_needed(pair, time);
    const bool second_needed = is_needed(pair + 1, time);
    if (first_needed && second_needed) count_displaced_packet();
    slot =
        (first_needed == second_needed ? pair[1].seen_at < pair[0].seen_at : first_needed) ? pair + 1 : pair;
  }
  slot->skb = (void*)skb;
  slot->seen_at = time;
  slot->in_stack = true;
  return 0;
}

static __always_inline __u64 new_packet_id(__u32 site) {
  __u64* counter = bpf_map_lookup_elem(&packet_counters, &site);
  if (!counter) return 0;
  return ++*counter << 18 | (__u64)bpf_get_smp_processor_id() << PACKET_ID_SITE_BITS | site;
}

// Whether a packet with the slot's address and fingerprint is the same one, and not a retry.
static __always_inline bool is_same_packet(const struct dt_packet_slot* slot, union packet_traits traits,
                                           __u64 time) {
  if (slot->ended) return traits.site == DT_SITE_DROP;
  if (traits.site <= DT_SITE_SEND6_TCP) return traits.tunnel;
  return traits.site != DT_SITE_RECEIVE || time - slot->seen_at < MAX_LINK_CROSSING_NS;
}

__noinline enum identity identify_packet(__u64 skb, __u64 all_traits, __u32 fingerprint, __u64 time) {
  const union packet_traits traits = {all_traits};
  struct dt_packet_slot* slot = slot_for((void*)skb);
  const bool ends = traits.site == DT_SITE_DELIVER || traits.site == DT_SITE_DROP;
  if ((__u64)slot->skb == skb && slot->fingerprint == fingerprint && is_same_packet(slot, traits, time)) {
    slot->seen_at = time;
    slot->ended = ends;
    slot->in_stack = is_in_stack(traits.site);
    // NAT may have changed the ports, and the reply will come from the new ones. A probe is learned
    // only as it opens, so that the kubelet's long-lived connections stop being followed.
    const bool moved_port = slot->role == DT_ROLE_DNS && !(use_of_port(traits.dst_port) & DT_PORT_DNS);
    if (traits.site >= DT_SITE_TRANSMIT && traits.site <= DT_SITE_DELIVER &&
        (moved_port || is_opening_syn(traits.tcp_flags))) {
      learn_flow(traits.src_port, traits.dst_port, traits.protocol, slot->role);
    }
    return SEEN_BEFORE;
  }

  const __u32 role = role_of_ports(traits.src_port, traits.dst_port, traits.protocol);
  if (!role) return NOT_FOLLOWED;
  // What follows the handshake may be a listing of the whole cluster.
  if ((role & DT_ROLE_HANDSHAKE) && (traits.tcp_flags & (TCP_SYN | TCP_RST | TCP_ACK)) == TCP_ACK) {
    return NOT_FOLLOWED;
  }
  const __u64 packet = new_packet_id(traits.site);
  claim_slot(skb, time);
  slot = slot_for((void*)skb);
  if (!still_holds(slot, (void*)skb)) return NOT_FOLLOWED;
  *slot = (struct dt_packet_slot){.skb = (void*)skb,
                                  .packet = packet,
                                  .seen_at = time,
                                  .fingerprint = fingerprint,
                                  .role = role,
                                  .ended = ends,
                                  .needs_bytes = true,
                                  .in_stack = is_in_stack(traits.site)};
  return FIRST_SIGHT;
}
