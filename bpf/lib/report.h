// Writes a sighting to the ring buffer or the hop table.
#pragma once

#include "lib/hop_table.h"
#include "lib/payload.h"
#include "lib/tracking.h"

enum { DST_POINTER_MASK = ~1L, CONNTRACK_INFO_MASK = 7, FAMILY_IPV4 = 2, FAMILY_IPV6 = 10 };

static __always_inline __u32 netns_of_socket(const struct sock* sk) {
  const struct net* net = READ(sk, __sk_common.skc_net.net);
  return READ(net, ns.inum);
}

static __always_inline void read_process(struct dt_process* process) {
  // The group leader's name, since threads rename themselves.
  const struct task_struct* task = (void*)bpf_get_current_task();
  process->pid = bpf_get_current_pid_tgid() >> 32;
  const struct task_struct* leader = FETCH(task, group_leader);
  FETCH_WORDS(&process->name, leader, comm);
}

static __always_inline void read_ipc_namespace(struct dt_process* process, __u32 netns) {
  process->ipc_namespace = 0;
  if (netns != settings.node_netns) return;
  const struct task_struct* task = (void*)bpf_get_current_task();
  process->ipc_namespace = BPF_CORE_READ(task, nsproxy, ipc_ns, ns.inum);
}

static __always_inline const struct dst_entry* route_of(const struct sk_buff* skb) {
  return (void*)(READ(skb, _skb_refdst) & DST_POINTER_MASK);
}

static __always_inline __u8 conntrack_state_of(const struct sk_buff* skb) {
  if (!bpf_core_field_exists(skb->_nfct)) return 0;
  const __u64 entry = READ(skb, _nfct);
  return entry > CONNTRACK_INFO_MASK ? (entry & CONNTRACK_INFO_MASK) + 1 : 0;
}

// False if the slot has gone to another packet meanwhile.
static __always_inline bool take_from_slot(struct dt_packet_record* record, const struct sk_buff* skb,
                                           struct dt_packet_slot* slot, enum dt_site site) {
  record->site = site;
  record->role = slot->role;
  record->packet = slot->packet;
  record->mark = READ(skb, mark);
  record->notes = slot->notes;
  record->details.nat_path = slot->nat_path;
  record->conntrack = conntrack_state_of(skb);
  if (!still_holds(slot, skb)) return false;
  slot->notes = 0;
  slot->nat_path = 0;
  return true;
}

// The same for a record in the ring, which it then discards.
static __always_inline bool describe_packet(struct dt_packet_record* record, const struct sk_buff* skb,
                                            struct dt_packet_slot* slot, enum dt_site site) {
  if (take_from_slot(record, skb, slot, site)) return true;
  bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
  return false;
}

// With the payload, or after it, if user space has yet to get that.
static __always_inline struct dt_packet_record* reserve_for(const struct sk_buff* skb,
                                                            const struct sighting* seen,
                                                            struct dt_packet_slot* slot, enum dt_site site) {
  const struct parsed* parsed = &seen->parsed;
  const bool is_new_datagram =
      site == DT_SITE_SEND4 && seen->identity == FIRST_SIGHT && parsed->headers.protocol == IPPROTO_UDP;
  const __u64 size =
      is_new_datagram && slot->needs_bytes ? chunk_size(0, bytes_wanted(&parsed->headers, 0)) : 0;
  if (size && parsed->payload + size <= parsed->linear_end) {
    struct dt_packet_with_bytes* record = (void*)reserve_packet_record(sizeof(*record));
    if (!record) return NULL;
    bpf_probe_read_kernel(record->bytes, size, (void*)parsed->payload);
    slot->needs_bytes = false;
    return &record->packet;
  }
  if (slot->needs_bytes && (seen->identity == FIRST_SIGHT || site == DT_SITE_DELIVER)) {
    const __u32 wanted = bytes_wanted(&parsed->headers, slot->role);
    slot->needs_bytes =
        send_payload(slot->packet, address_of(skb), parsed->payload, parsed->linear_end, wanted) < wanted;
  }
  return reserve_packet_record(sizeof(struct dt_packet_record));
}

// Gives a record, if there is one, what all sites share. The caller adds the place and submits it.
static __always_inline struct dt_packet_record* fill_report(struct dt_packet_record* record,
                                                            const struct sk_buff* skb,
                                                            const struct sighting* seen,
                                                            struct dt_packet_slot* slot, enum dt_site site) {
  if (!record) return NULL;
  record->type = DT_RECORD_PACKET;
  if (!describe_packet(record, skb, slot, site)) return NULL;
  record->first_sight = seen->identity == FIRST_SIGHT;
  // While hooks come or go, any on the path may be the first to see another machine's packet. A transmit may
  // be in a full trace too, and notes it itself: doing that here slows the verifier by a tenth of a second.
  if (site > DT_SITE_RECEIVE && site < DT_SITE_DELIVER && site != DT_SITE_TRANSMIT && settings.may_stand_by &&
      record->first_sight && READ(skb, skb_iif))
    record->notes |= DT_NOTE_CAME_IN;
  record->time = seen->time;
  record->headers = seen->parsed.headers;
  record->outer_id = 0;
  return record;
}

static __always_inline struct dt_packet_record* start_report(const struct sk_buff* skb,
                                                             const struct sighting* seen, enum dt_site site) {
  struct dt_packet_slot* slot = slot_for(skb);
  return still_holds(slot, skb) ? fill_report(reserve_for(skb, seen, slot, site), skb, seen, slot, site)
                                : NULL;
}

static __always_inline struct dt_packet_record* sight_and_start_report(const struct sk_buff* skb,
                                                                       enum dt_site site) {
  struct sighting seen;
  if (!sight_any(skb, network_header_of(skb), bpf_ntohs(READ(skb, protocol)), &seen, site)) return NULL;
  return start_report(skb, &seen, site);
}

static __always_inline void place_on_device(struct dt_packet_record* record, const struct net_device* dev) {
  const struct net* net = READ(dev, nd_net.net);
  record->netns = READ(net, ns.inum);
  record->ifindex = READ(dev, ifindex);
#if TYPED
  __builtin_memcpy(__builtin_assume_aligned(record->device, 8), __builtin_assume_aligned(dev->name, 8),
                   DT_NAME_SIZE);
#else
  FETCH_WORDS(&record->device, dev, name);
#endif
}

// For a pointer whose type the verifier does not know.
static __always_inline void place_on_unknown_device(struct dt_packet_record* record,
                                                    const struct net_device* dev) {
  const struct net* net = FETCH(dev, nd_net.net);
  record->netns = FETCH(net, ns.inum);
  record->ifindex = FETCH(dev, ifindex);
  FETCH_WORDS(&record->device, dev, name);
}

static __always_inline void place_in_socket(struct dt_packet_record* record, const struct sock* sk) {
  record->netns = sk ? netns_of_socket(sk) : 0;
  record->ifindex = 0;
  record->device[0] = 0;
}

// Each time the verifier meets a pointer that is loaded from a tracepoint's argument, it searches all of the
// kernel's types four times. So code that can be reached in many ways does without types.
static __always_inline void place_of_packet(struct dt_packet_record* record, const struct sk_buff* skb) {
  const struct sk_buff* plain = (void*)address_of(skb);
  const struct net_device* dev = FETCH(plain, dev);
  if (dev) {
    place_on_unknown_device(record, dev);
  } else {
    place_in_socket(record, NULL);
    record->netns = BPF_CORE_READ(plain, sk, __sk_common.skc_net.net, ns.inum);
  }
}

// The gateway of an IPv4 route, which has had this layout since Linux 5.2.
union ipv4_gateway {
  __u64 all;
  struct {
    __u8 family;
    __u8 padding[3];
    __u32 address;  // or the start of an IPv6 one
  };
};

// Names the device and the gateway that routing chose. The gateway is zero for a destination on the link.
static __always_inline void place_on_route(struct dt_packet_record* record, const struct sk_buff* skb,
                                           const struct net* net, bool ipv6) {
  const struct dst_entry* route = route_of(skb);
  record->netns = READ(net, ns.inum);
  record->ifindex = 0;
  const struct net_device* dev = FETCH(route, dev);
  FETCH_WORDS(&record->device, dev, name);
  if (ipv6) {
    record->next_hop_ipv6 = true;
    FETCH_WORDS(&record->next_hop, (const struct rt6_info*)route, rt6i_gateway);
    return;
  }
  const __u8* gateway = &((const struct rtable*)route)->rt_gw_family;
  const union ipv4_gateway start = {PEEK(__u64, gateway, 0)};
  record->next_hop = (union dt_address){.words = {0, 0}};
  record->next_hop_ipv6 = start.family == FAMILY_IPV6;
  if (start.family == FAMILY_IPV4) record->next_hop.v4 = start.address;
  if (start.family == FAMILY_IPV6)
    bpf_probe_read_kernel(&record->next_hop, sizeof(record->next_hop),
                          gateway + __builtin_offsetof(union ipv4_gateway, address));
}

static __always_inline bool is_resolved(const struct neighbour* neighbour) {
  enum { NEIGHBOUR_USABLE = 0xde };  // the kernel's NUD_VALID
  return READ(neighbour, nud_state) & NEIGHBOUR_USABLE;
}

static __always_inline void place_at_neighbour(struct dt_packet_record* record,
                                               const struct neighbour* neighbour) {
  place_on_device(record, READ(neighbour, dev));
  record->next_hop = (union dt_address){.words = {0, 0}};
  record->next_hop_ipv6 = BPF_CORE_READ(neighbour, tbl, family) == FAMILY_IPV6;
  bpf_probe_read_kernel(&record->next_hop, record->next_hop_ipv6 ? 16 : 4,
                        (const char*)neighbour + bpf_core_field_offset(neighbour->primary_key));
}
