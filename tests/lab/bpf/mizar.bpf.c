// A small data path that behaves like Mizar's: an agent on each pod's veth wraps everything in Geneve, a
// transit program on the uplink unwraps or forwards it, and a bouncer knows the endpoints and the Services.
// tests/lab/mizar.py fills the maps. Services are for UDP only.
#define BPF_NO_PRESERVE_ACCESS_INDEX
#include "vmlinux.h"

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum {
  ETHERTYPE_IPV4 = 0x0800,
  ETHERTYPE_ARP = 0x0806,
  GENEVE_PORT = 6081,
  ARP_REQUEST = 1,
  ARP_REPLY = 2,
  MODIFY = 0x4d
};
enum { TRANSIT_STAGE, SCALED_STAGE };
enum { DENY_EGRESS = 1, DENY_INGRESS = 2 };

struct mac {
  __u8 bytes[6];
};

struct __attribute__((packed)) flow {
  __be32 src;
  __be32 dst;
  __be16 src_port;
  __be16 dst_port;
};

// Mizar stores the class without swapping its bytes.
struct __attribute__((packed)) option {
  __u16 class;
  __u8 type;
  __u8 words;
};

struct __attribute__((packed)) frame {
  struct mac dst;
  struct mac src;
  __be16 type;
};

struct __attribute__((packed)) ip {
  __u8 version;
  __u8 tos;
  __be16 length;
  __be32 id;
  __u8 ttl;
  __u8 protocol;
  __u16 checksum;
  __be32 src;
  __be32 dst;
};

struct __attribute__((packed)) udp {
  __be16 src;
  __be16 dst;
  __be16 length;
  __u16 checksum;
};

struct __attribute__((packed)) geneve_wrap {
  struct frame frame;
  struct ip ip;
  struct udp udp;
  __u8 option_words;
  __u8 flags;
  __be16 protocol;
  __be32 vni;
  struct option sender_option;
  __be32 sender;
  __u8 sender_mac[8];
  struct option scaled_option;  // says that it is empty while idle, and still takes 32 bytes
  __u32 message;
  __be32 backend;
  __u8 scaled_rest[20];
  struct option pod_label;
  __u32 pod_label_value;
  struct option namespace_label;
  __u32 namespace_label_value;
};
_Static_assert(sizeof(struct geneve_wrap) == 114, "Mizar's overhead");

struct __attribute__((packed)) inner {
  struct frame frame;
  union {
    struct __attribute__((packed)) {
      struct ip ip;
      struct udp udp;
    };
    struct __attribute__((packed)) {
      __u8 header[7];
      __u8 operation;
      struct mac sender_mac;
      __be32 sender;
      struct mac target_mac;
      __be32 target;
    } arp;
  };
};

struct wrapped {
  struct geneve_wrap outer;
  struct inner inner;
};

struct this_host {
  __be32 address;
  __be32 bouncer;
};

struct endpoint {
  __u32 place;  // in `endpoints` the node's address, in `hosted` the veth's slot in `devices`
  struct mac mac;
  __u16 unused;
};

#define MAP(name, kind, key_type, value_type) \
  struct {                                    \
    __uint(type, BPF_MAP_TYPE_##kind);        \
    __uint(max_entries, 1024);                \
    __type(key, key_type);                    \
    __type(value, value_type);                \
  } name SEC(".maps")

MAP(this_node, ARRAY, __u32, struct this_host);
MAP(stages, PROG_ARRAY, __u32, __u32);
MAP(devices, DEVMAP, __u32, __u32);  // slot zero is the uplink
MAP(node_macs, HASH, __be32, struct mac);
MAP(endpoints, HASH, __be32, struct endpoint);
MAP(services, HASH, __be32, __be32);  // zero for a Service without backends
MAP(hosted, HASH, __be32, struct endpoint);
MAP(policies, HASH, __be32, __u32);
MAP(known_hosts, LRU_HASH, __be32, __be32);
MAP(rewrites, LRU_HASH, struct flow, struct flow);

static __always_inline void* view(struct xdp_md* ctx, __u64 size) {
  void* start = (void*)(long)ctx->data;
  return start + size <= (void*)(long)ctx->data_end ? start : NULL;
}

static __always_inline const struct this_host* node(void) {
  const __u32 key = 0;
  return bpf_map_lookup_elem(&this_node, &key);
}

static __always_inline void* find(void* map, __be32 address) {
  return bpf_map_lookup_elem(map, &address);
}

static __always_inline void seal(struct ip* ip) {
  __u16 halves[sizeof(*ip) / 2];
  ip->checksum = 0;
  __builtin_memcpy(halves, ip, sizeof(halves));
  __u32 sum = 0;
#pragma unroll
  for (__u32 i = 0; i < sizeof(*ip) / 2; i++) sum += halves[i];
  sum = (sum & 0xffff) + (sum >> 16);
  ip->checksum = ~(sum + (sum >> 16));
}

static __always_inline bool is_arp(const struct inner* inner) {
  return inner->frame.type == bpf_htons(ETHERTYPE_ARP);
}

static __always_inline bool is_denied(const struct inner* inner, __be32 pod, __u32 direction) {
  const __u32* policy = find(&policies, pod);
  return !is_arp(inner) && policy && (*policy & direction);
}

static __always_inline void rewrite(struct inner* inner) {
  if (is_arp(inner) || inner->ip.protocol != IPPROTO_UDP) return;
  const struct flow flow = {inner->ip.src, inner->ip.dst, inner->udp.src, inner->udp.dst};
  const struct flow* wanted = bpf_map_lookup_elem(&rewrites, &flow);
  if (!wanted) return;
  inner->ip.src = wanted->src;
  inner->ip.dst = wanted->dst;
  inner->udp.checksum = 0;
  seal(&inner->ip);
}

static __always_inline bool address_to(struct geneve_wrap* outer, const struct this_host* self,
                                       __be32 other) {
  const struct mac* own = find(&node_macs, self->address);
  const struct mac* far = find(&node_macs, other);
  if (!own || !far) return false;
  outer->frame = (struct frame){*far, *own, bpf_htons(ETHERTYPE_IPV4)};
  outer->ip.src = self->address;
  outer->ip.dst = other;
  seal(&outer->ip);
  return true;
}

static __always_inline int go_to_stage(struct xdp_md* ctx, __u32 stage) {
  bpf_tail_call(ctx, &stages, stage);
  return XDP_DROP;
}

static __always_inline int send_to(struct xdp_md* ctx, struct geneve_wrap* outer,
                                   const struct this_host* self, __be32 other) {
  if (!address_to(outer, self, other)) return XDP_DROP;
  if (other == self->address) return go_to_stage(ctx, TRANSIT_STAGE);
  return bpf_redirect_map(&devices, 0, 0);
}

static __always_inline int send_on(struct xdp_md* ctx, struct wrapped* packet, const struct this_host* self) {
  const __be32* host = is_arp(&packet->inner) ? NULL : find(&known_hosts, packet->inner.ip.dst);
  return send_to(ctx, &packet->outer, self, host ? *host : self->bouncer);
}

SEC("xdp")
int _agent(struct xdp_md* ctx) {
  const struct this_host* self = node();
  struct inner* inner = view(ctx, sizeof(*inner));
  if (!self || !inner) return XDP_ABORTED;
  if (!is_arp(inner) && inner->frame.type != bpf_htons(ETHERTYPE_IPV4)) return XDP_DROP;
  if (is_denied(inner, inner->ip.src, DENY_EGRESS)) return XDP_ABORTED;
  rewrite(inner);

  const __u16 length = ctx->data_end - ctx->data + sizeof(struct geneve_wrap) - sizeof(struct frame);
  struct wrapped* packet =
      bpf_xdp_adjust_head(ctx, -(int)sizeof(struct geneve_wrap)) ? NULL : view(ctx, sizeof(*packet));
  if (!packet) return XDP_DROP;
  packet->outer = (struct geneve_wrap){
      .ip = {.version = 0x45, .tos = 0x28, .length = bpf_htons(length), .ttl = 64, .protocol = IPPROTO_UDP},
      .udp = {bpf_htons(1024), bpf_htons(GENEVE_PORT), bpf_htons(length - sizeof(struct ip)), 0},
      .option_words = 16,
      .protocol = bpf_htons(0x6558),
      .vni = bpf_htonl(1 << 8),
      .sender_option = {0x0111, 0x48, 3},
      .sender = self->address,
      .scaled_option = {0x0111, 0, 0},
      .pod_label = {0x0111, 0x50, 1},
      .namespace_label = {0x0111, 0x51, 1}};
  return send_on(ctx, packet, self);
}

static __always_inline int deliver(struct xdp_md* ctx, struct wrapped* packet, const struct this_host* self,
                                   const struct endpoint* pod) {
  struct inner* inner = &packet->inner;
  if (is_denied(inner, inner->ip.dst, DENY_INGRESS)) return XDP_ABORTED;
  const __be32 source = inner->ip.src;
  const __be32 sender = packet->outer.sender;
  if (!is_arp(inner) && sender != self->address) bpf_map_update_elem(&known_hosts, &source, &sender, BPF_ANY);
  rewrite(inner);
  inner->frame.dst = pod->mac;
  const __u32 slot = pod->place;
  return bpf_xdp_adjust_head(ctx, sizeof(struct geneve_wrap)) ? XDP_DROP
                                                              : bpf_redirect_map(&devices, slot, 0);
}

// The bouncer has chosen a backend, and sent the packet back to its client's node.
static __always_inline int adopt_backend(struct xdp_md* ctx, struct wrapped* packet,
                                         const struct this_host* self) {
  const struct inner* inner = &packet->inner;
  const struct flow asked = {inner->ip.src, inner->ip.dst, inner->udp.src, inner->udp.dst};
  const struct flow sent = {asked.src, packet->outer.backend, asked.src_port, asked.dst_port};
  const struct flow answer = {sent.dst, sent.src, sent.dst_port, sent.src_port};
  const struct flow expected = {asked.dst, asked.src, asked.dst_port, asked.src_port};
  bpf_map_update_elem(&rewrites, &asked, &sent, BPF_ANY);
  bpf_map_update_elem(&rewrites, &answer, &expected, BPF_ANY);
  rewrite(&packet->inner);
  packet->outer.message = 0;
  packet->outer.scaled_option = (struct option){0x0111, 0, 0};
  return send_on(ctx, packet, self);
}

static __always_inline int answer_arp(struct xdp_md* ctx, struct wrapped* packet,
                                      const struct this_host* self, const struct endpoint* target) {
  struct inner* inner = &packet->inner;
  const __be32 asked_for = inner->arp.target;
  inner->arp.operation = ARP_REPLY;
  inner->arp.target = inner->arp.sender;
  inner->arp.target_mac = inner->arp.sender_mac;
  inner->arp.sender = asked_for;
  inner->arp.sender_mac = target->mac;
  inner->frame.src = target->mac;
  return send_to(ctx, &packet->outer, self, packet->outer.sender);
}

SEC("xdp")
int _transit(struct xdp_md* ctx) {
  const struct this_host* self = node();
  const struct inner* plain = view(ctx, sizeof(*plain));
  if (!self) return XDP_ABORTED;
  if (!plain || plain->frame.type != bpf_htons(ETHERTYPE_IPV4) || plain->ip.protocol != IPPROTO_UDP)
    return XDP_PASS;
  if (plain->ip.dst != self->address) return XDP_DROP;
  if (plain->udp.dst != bpf_htons(GENEVE_PORT)) return XDP_PASS;
  struct wrapped* packet = view(ctx, sizeof(*packet));
  if (!packet) return XDP_ABORTED;
  if (packet->outer.message == MODIFY) return adopt_backend(ctx, packet, self);

  const bool arp = is_arp(&packet->inner);
  const __be32 destination = arp ? packet->inner.arp.target : packet->inner.ip.dst;
  const struct endpoint* pod = find(&hosted, destination);
  if (pod) return deliver(ctx, packet, self, pod);
  if (!arp && find(&services, destination)) return go_to_stage(ctx, SCALED_STAGE);
  const struct endpoint* known = find(&endpoints, destination);
  if (!known) return XDP_DROP;
  if (arp && packet->inner.arp.operation == ARP_REQUEST) return answer_arp(ctx, packet, self, known);
  return send_to(ctx, &packet->outer, self, known->place);
}

SEC("xdp")
int _transit_scaled_endpoint(struct xdp_md* ctx) {
  const struct this_host* self = node();
  struct wrapped* packet = view(ctx, sizeof(*packet));
  if (!self || !packet) return XDP_ABORTED;
  const __be32* backend = find(&services, packet->inner.ip.dst);
  if (!backend || !*backend) return XDP_DROP;
  packet->outer.scaled_option = (struct option){0x0111, 0x49, 7};
  packet->outer.message = MODIFY;
  packet->outer.backend = *backend;
  return address_to(&packet->outer, self, packet->outer.sender) ? XDP_TX : XDP_DROP;
}
