// A small IPv4 data path that behaves like Cilium's or like that of Calico's eBPF mode: tc programs translate
// Services, and hand packets straight to a pod or to the uplink's neighbour, past netfilter and routing. The
// programs, and the maps that dnstrace reads, have the plugins' names and layouts. tests/lab/tc_plane.py
// fills the maps.
#define BPF_NO_PRESERVE_ACCESS_INDEX
#include "vmlinux.h"

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "map.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum { ETHERTYPE_IPV4 = 0x0800, TC_NEXT = -1, TC_DROP = 2 };
enum { IP_AT = sizeof(struct ethhdr), PORTS_AT = IP_AT + sizeof(struct iphdr), ICMP_SIZE = 8 };
enum { DENY_EGRESS = 1, DENY_INGRESS = 2 };
enum { CILIUM_POLICY = 133, CILIUM_NO_SERVICE = 158, CALICO_POLICY = 4, CALICO_COUNTERS = 25 };
enum plugin { CILIUM, CALICO };

struct end {
  __be32 address;
  __be16 port;
  __u16 unused;
};

struct flow {
  struct end src;
  struct end dst;
};

struct way {
  __u32 ifindex;
  __u8 is_local;
  __u8 denied;
  __u8 mac[6];
};

struct cilium_key {
  __be32 address;
  __be16 port;
  __u16 slot;
  __u32 protocol;  // and a scope of zero
};

struct cilium_slot {
  __u32 backend;
  __u16 count;
  __u16 rest[3];
};

struct cilium_backend {
  struct end end;
  __u32 rest;
};

struct __attribute__((packed)) calico_key {
  __u32 length;
  __be32 address;
  __u16 port;
  __u8 protocol;
  __be32 client;
  __u8 unused;
};

struct calico_frontend {
  __u32 id;
  __u32 count;
  __u32 rest[3];
};

MAP(cilium_lb4_services_v2, HASH, struct cilium_key, struct cilium_slot, 16);
MAP(cilium_lb4_backends_v3, HASH, __u32, struct cilium_backend, 16);
MAP(cali_v4_nat_fe3, LPM_TRIE, struct calico_key, struct calico_frontend, 16);
MAP(cali_v4_nat_be, HASH, __u32[2], struct end, 16);
MAP(cali_counters5, PERCPU_HASH, __u32[2], __u64[CALICO_COUNTERS], 16);
// Calico's entry program does nothing but call another, and the table of its policies is very large.
MAP(cali_progs_ing2, PROG_ARRAY, __u32, __u32, 400);
MAP(cali_jump_ing2, PROG_ARRAY, __u32, __u32, 240000);

// These are the lab's own.
MAP(ways, HASH, __be32, struct way, 16);
MAP(asked, LRU_HASH, struct flow, struct end, 1024);  // by the reply's flow

enum { NO_SERVICE, NO_BACKEND, HAS_BACKEND };

static __always_inline int ask_cilium(struct end* end, __u8 protocol) {
  struct cilium_key key = {end->address, end->port, 0, protocol};
  const struct cilium_slot* slot = bpf_map_lookup_elem(&cilium_lb4_services_v2, &key);
  if (!slot) return NO_SERVICE;
  key.slot = 1;
  slot = slot->count ? bpf_map_lookup_elem(&cilium_lb4_services_v2, &key) : NULL;
  const struct end* backend = slot ? bpf_map_lookup_elem(&cilium_lb4_backends_v3, &slot->backend) : NULL;
  if (!backend) return NO_BACKEND;
  *end = (struct end){backend->address, backend->port, 0};
  return HAS_BACKEND;
}

static __always_inline int ask_calico(struct end* end, __u8 protocol) {
  const struct calico_key key = {88, end->address, bpf_ntohs(end->port), protocol, 0, 0};
  const struct calico_frontend* frontend = bpf_map_lookup_elem(&cali_v4_nat_fe3, &key);
  if (!frontend) return NO_SERVICE;
  const __u32 first[2] = {frontend->id, 0};
  const struct end* backend = frontend->count ? bpf_map_lookup_elem(&cali_v4_nat_be, first) : NULL;
  if (!backend) return NO_BACKEND;
  *end = (struct end){backend->address, bpf_htons(backend->port), 0};
  return HAS_BACKEND;
}

static __always_inline void replace(struct __sk_buff* ctx, __u8 protocol, bool is_source, struct end from,
                                    struct end to) {
  const __u32 checksum = PORTS_AT + (protocol == IPPROTO_UDP ? 6 : 16);
  const __u64 flags = protocol == IPPROTO_UDP ? BPF_F_MARK_MANGLED_0 : 0;
  bpf_skb_store_bytes(ctx, IP_AT + (is_source ? 12 : 16), &to.address, sizeof(to.address), 0);
  bpf_skb_store_bytes(ctx, PORTS_AT + (is_source ? 0 : 2), &to.port, sizeof(to.port), 0);
  bpf_l3_csum_replace(ctx, IP_AT + offsetof(struct iphdr, check), from.address, to.address, 4);
  bpf_l4_csum_replace(ctx, checksum, from.address, to.address, flags | BPF_F_PSEUDO_HDR | 4);
  bpf_l4_csum_replace(ctx, checksum, from.port, to.port, flags | 2);
}

static __always_inline __u16 checksum_of(void* bytes, __u32 size) {
  __u32 sum = bpf_csum_diff(NULL, 0, bytes, size, 0);
  sum = (sum & 0xffff) + (sum >> 16);
  return ~(sum + (sum >> 16));
}

// The packet itself becomes the ICMP error, and goes back the way that it came.
static __always_inline int refuse(struct __sk_buff* ctx) {
  __u8 macs[2][6];
  struct {
    struct iphdr ip;
    __u8 type;
    __u8 code;
    __u16 checksum;
    __u32 unused;
    struct iphdr quoted;
    __u8 quoted_ports[8];
  } error = {.type = 3, .code = 3};
  bpf_skb_load_bytes(ctx, 0, macs, sizeof(macs));
  bpf_skb_load_bytes(ctx, IP_AT, &error.quoted, sizeof(error.quoted) + sizeof(error.quoted_ports));
  error.checksum = checksum_of(&error.type, sizeof(error) - sizeof(error.ip));
  error.ip = error.quoted;
  error.ip.saddr = error.quoted.daddr;
  error.ip.daddr = error.quoted.saddr;
  error.ip.protocol = IPPROTO_ICMP;
  error.ip.tot_len = bpf_htons(sizeof(error));
  error.ip.check = 0;
  error.ip.check = checksum_of(&error.ip, sizeof(error.ip));
  if (bpf_skb_change_tail(ctx, IP_AT + sizeof(error), 0)) return TC_DROP;
  bpf_skb_store_bytes(ctx, 0, macs[1], sizeof(macs[1]), 0);
  bpf_skb_store_bytes(ctx, sizeof(macs[0]), macs[0], sizeof(macs[0]), 0);
  bpf_skb_store_bytes(ctx, IP_AT, &error, sizeof(error), 0);
  return bpf_redirect(ctx->ifindex, 0);
}

static __always_inline int drop_as_cilium(struct __sk_buff* ctx, __u32 reason, __u32 receiver) {
  ctx->cb[2] = reason;
  ctx->cb[3] = receiver;
  ctx->cb[4] = TC_DROP | 1 << 8 | __LINE__ << 16;
  return TC_DROP;
}

static __always_inline int deny(struct __sk_buff* ctx, enum plugin plugin, __u32 receiver) {
  if (plugin == CILIUM) return drop_as_cilium(ctx, CILIUM_POLICY, receiver);
  const __u32 ingress[2] = {ctx->ifindex, 0};
  __u64* counters = bpf_map_lookup_elem(&cali_counters5, ingress);
  if (counters) counters[CALICO_POLICY]++;
  return TC_DROP;
}

static __always_inline int forward(struct __sk_buff* ctx, enum plugin plugin) {
  struct iphdr ip;
  __be16 ports[2];
  if (ctx->protocol != bpf_htons(ETHERTYPE_IPV4) || bpf_skb_load_bytes(ctx, IP_AT, &ip, sizeof(ip)) ||
      bpf_skb_load_bytes(ctx, PORTS_AT, ports, sizeof(ports)) ||
      (ip.protocol != IPPROTO_UDP && ip.protocol != IPPROTO_TCP))
    return TC_NEXT;
  const struct flow flow = {{ip.saddr, ports[0], 0}, {ip.daddr, ports[1], 0}};
  struct end backend = flow.dst;
  const int found = plugin == CILIUM ? ask_cilium(&backend, ip.protocol) : ask_calico(&backend, ip.protocol);
  if (found == NO_BACKEND) return plugin == CILIUM ? drop_as_cilium(ctx, CILIUM_NO_SERVICE, 0) : refuse(ctx);
  if (found == HAS_BACKEND) {
    const struct flow reply = {backend, flow.src};
    bpf_map_update_elem(&asked, &reply, &flow.dst, BPF_ANY);
    replace(ctx, ip.protocol, false, flow.dst, backend);
  }
  const struct way* from = bpf_map_lookup_elem(&ways, &flow.src.address);
  const struct way* to = bpf_map_lookup_elem(&ways, &backend.address);
  if (!from || !to) return TC_NEXT;
  if (from->denied & DENY_EGRESS) return deny(ctx, plugin, 0);
  if (to->denied & DENY_INGRESS) return deny(ctx, plugin, to->ifindex);
  const struct end* service = bpf_map_lookup_elem(&asked, &flow);
  if (service) replace(ctx, ip.protocol, true, flow.src, *service);
  if (!to->is_local) return bpf_redirect_neigh(to->ifindex, NULL, 0, 0);
  bpf_skb_store_bytes(ctx, 0, to->mac, sizeof(to->mac), 0);
  return bpf_redirect_peer(to->ifindex, 0);
}

SEC("tc")
int cil_from_container(struct __sk_buff* ctx) {
  return forward(ctx, CILIUM);
}

SEC("tc")
int cali_tc_preamble(struct __sk_buff* ctx) {
  bpf_tail_call(ctx, &cali_progs_ing2, 0);
  return TC_DROP;
}

SEC("tc")
int calico_tc_main(struct __sk_buff* ctx) {
  bpf_tail_call(ctx, &cali_jump_ing2, 0);
  return forward(ctx, CALICO);
}

// Cilium's balancing at the socket.
enum { REFUSE, PROCEED };

static __always_inline int balance(struct bpf_sock_addr* ctx) {
  const struct end service = {ctx->user_ip4, ctx->user_port, 0};
  struct end backend = service;
  const int found = ask_cilium(&backend, ctx->protocol);
  if (found != HAS_BACKEND) return found == NO_BACKEND ? REFUSE : PROCEED;
  const struct flow reply = {backend, {bpf_get_socket_cookie(ctx), 0, 0}};
  bpf_map_update_elem(&asked, &reply, &service, BPF_ANY);
  ctx->user_ip4 = backend.address;
  ctx->user_port = backend.port;
  return PROCEED;
}

SEC("cgroup/connect4")
int cil_sock4_connect(struct bpf_sock_addr* ctx) {
  return balance(ctx);
}

SEC("cgroup/sendmsg4")
int cil_sock4_sendmsg(struct bpf_sock_addr* ctx) {
  return balance(ctx);
}

SEC("cgroup/recvmsg4")
int cil_sock4_recvmsg(struct bpf_sock_addr* ctx) {
  const struct flow reply = {{ctx->user_ip4, ctx->user_port, 0}, {bpf_get_socket_cookie(ctx), 0, 0}};
  const struct end* service = bpf_map_lookup_elem(&asked, &reply);
  if (service) ctx->user_ip4 = service->address;
  return PROCEED;
}
