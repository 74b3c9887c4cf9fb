#include "lib/flows.h"

static __always_inline __u32 learned_role(__u16 client_port, __u16 server_port, __u32 protocol) {
  if (!is_watched(client_port)) return 0;
  const struct flow_key key = {client_port, server_port, protocol};
  const struct flow* flow = bpf_map_lookup_elem(&learned_flows, &key);
  return flow && flow->until_tick > control.tick ? flow->role : 0;
}

__noinline __u32 role_of_ports(__u32 src_port, __u32 dst_port, __u32 protocol) {
  // A probe may be aimed at a DNS port, so for TCP what was learned comes first.
  const bool to_dns = use_of_port(dst_port) & DT_PORT_DNS;
  const bool from_dns = use_of_port(src_port) & DT_PORT_DNS;
  if (protocol == IPPROTO_TCP || !(to_dns || from_dns)) {
    __u32 role = learned_role(src_port, dst_port, protocol);
    if (role) return role;
    role = learned_role(dst_port, src_port, protocol);
    if (role) return role | DT_ROLE_REPLY;
  }
  if (to_dns) return DT_ROLE_DNS;
  return from_dns ? DT_ROLE_DNS | DT_ROLE_REPLY : 0;
}

__noinline int learn_flow(__u32 src_port, __u32 dst_port, __u32 protocol, __u32 role) {
  const bool reply = role & DT_ROLE_REPLY;
  const struct flow_key key = {reply ? dst_port : src_port, reply ? src_port : dst_port, protocol};
  if ((role & DT_ROLE_DNS) && (use_of_port(key.server_port) & DT_PORT_DNS)) return 0;

  const struct flow flow = {control.tick + settings.flow_ticks, role & ~DT_ROLE_REPLY};
  struct flow* known = bpf_map_lookup_elem(&learned_flows, &key);
  if (known) {
    *known = flow;
  } else if (bpf_map_update_elem(&learned_flows, &key, &flow, BPF_ANY)) {
    __sync_fetch_and_add(&control.lost_records, 1);
  }
  __u32* until = &control.watched_until[port_index(reply ? dst_port : src_port)];
  if (*until < flow.until_tick) *until = flow.until_tick;
  return 0;
}

__noinline int is_probe_target(__u64 address_high, __u64 address_low, __u32 port, __u32 ipv6) {
  for (__u32 i = 0; i < DT_MAX_PROBE_TARGETS && i < settings.probe_target_count; i++) {
    const volatile struct dt_probe_target* target = &settings.probe_targets[i];
    if (target->address.words[0] == address_high && target->address.words[1] == address_low &&
        target->ipv6 == ipv6 && (!target->port || target->port == port)) {
      return 1;
    }
  }
  return 0;
}
