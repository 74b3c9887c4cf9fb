// A small data path that behaves like Mizar's: an agent on each pod's veth wraps everything in Geneve, a
// transit program on the uplink unwraps or forwards it, and a bouncer knows the endpoints and the Services.
// tests/lab/mizar.py fills the maps. Services are for UDP only.
#define BPF_NO_PRESERVE_ACCESS_INDEX
#include "vmlinux.h"

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "map.h"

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

struct mac {
  __u8 bytes[6];
};

struct __attribute__((packed)) host {
  __be32 address;
  struct mac mac;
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
  struct host sender;
  __u16 sender_flags;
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

// The maps have the names, sizes and fields of Mizar's own.
enum { MOST_ADDRESSES = 128, SCALED = 2, NOT_HOSTED = -1 };

struct addresses {
  __u32 count;
  __be32 each[MOST_ADDRESSES];
};

struct __attribute__((packed)) endpoint_key {
  __u64 vni;  // zero for a node
  __be32 address;
};

struct endpoint {
  __u32 type;
  struct addresses remotes;  // a pod's node, or a Service's backends
  __s32 slot;                // of its veth in `devices`
  struct mac mac;
};

struct __attribute__((packed)) port_key {
  struct endpoint_key service;
  __be16 port;
  __u8 protocol;
};

struct __attribute__((packed)) subnet_key {
  __u32 length;
  struct endpoint_key start;
};

struct subnet {
  struct subnet_key key;
  struct addresses bouncers;
};

struct metadata {
  __u32 uplink;
  __be32 node;
  struct mac node_mac;
  __u16 unused;
  struct subnet_key subnet_key;
  struct subnet subnet;
  struct endpoint_key own;
  struct endpoint endpoint;
  __u32 mac_override[2];
};

struct this_host {
  __be32 address;
  struct mac mac;
};

// Each agent has its own of these two.
MAP(agentmetadata_map, ARRAY, __u32, struct metadata, 1);
MAP(endpoints_map, HASH, struct endpoint_key, struct endpoint, 32);

MAP(networks_map, LPM_TRIE, struct subnet_key, struct subnet, 8);
MAP(vpc_map, HASH, __u64, struct addresses, 8);
MAP(port_map, HASH, struct port_key, __u32, 8);
MAP(ep_host_cache, LRU_HASH, struct endpoint_key, struct host, 1024);
MAP(eg_vsip_enforce_map, HASH, struct endpoint_key, __u8, 8);
MAP(ing_vsip_enforce_map, HASH, struct endpoint_key, __u8, 8);

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __type(key, __u32);
  __array(values, struct port_map_type);
} port_map_ref SEC(".maps") = {.values = {&port_map}};

// These are the lab's own.
MAP(this_node, ARRAY, __u32, struct this_host, 1);
MAP(stages, PROG_ARRAY, __u32, __u32, 2);
MAP(devices, DEVMAP, __u32, __u32, 1024);  // slot zero is the uplink
MAP(rewrites, LRU_HASH, struct flow, struct flow, 1024);

static __always_inline void* view(struct xdp_md* ctx, __u64 size) {
  void* start = (void*)(long)ctx->data;
  return start + size <= (void*)(long)ctx->data_end ? start : NULL;
}

static __always_inline const struct this_host* node(void) {
  const __u32 key = 0;
  return bpf_map_lookup_elem(&this_node, &key);
}

static __always_inline void* find(void* map, __u64 vni, __be32 address) {
  const struct endpoint_key key = {vni, address};
  return bpf_map_lookup_elem(map, &key);
}

static __always_inline __u64 vni_of(const struct wrapped* packet) {
  return bpf_ntohl(packet->outer.vni) >> 8;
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

// A pod that has a policy is allowed nothing.
static __always_inline bool is_denied(const struct inner* inner, void* policies, __u64 vni, __be32 pod) {
  return !is_arp(inner) && find(policies, vni, pod);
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

static __always_inline void address_to(struct geneve_wrap* outer, const struct this_host* self,
                                       const struct host* other) {
  outer->frame = (struct frame){other->mac, self->mac, bpf_htons(ETHERTYPE_IPV4)};
  outer->ip.src = self->address;
  outer->ip.dst = other->address;
  seal(&outer->ip);
}

static __always_inline int go_to_stage(struct xdp_md* ctx, __u32 stage) {
  bpf_tail_call(ctx, &stages, stage);
  return XDP_DROP;
}

static __always_inline int send_to_host(struct xdp_md* ctx, struct geneve_wrap* outer,
                                        const struct this_host* self, const struct host* other) {
  address_to(outer, self, other);
  if (other->address == self->address) return go_to_stage(ctx, TRANSIT_STAGE);
  return bpf_redirect_map(&devices, 0, 0);
}

static __always_inline bool find_node(__be32 address, struct host* host) {
  const struct endpoint* found = find(&endpoints_map, 0, address);
  if (found) *host = (struct host){address, found->mac};
  return found;
}

static __always_inline int send_to_first(struct xdp_md* ctx, struct geneve_wrap* outer,
                                         const struct this_host* self, const struct addresses* nodes) {
  struct host host;
  return nodes->count && find_node(nodes->each[0], &host) ? send_to_host(ctx, outer, self, &host) : XDP_DROP;
}

SEC("xdp")
int _agent(struct xdp_md* ctx) {
  const __u32 zero = 0;
  const struct metadata* own = bpf_map_lookup_elem(&agentmetadata_map, &zero);
  const struct this_host* self = node();
  struct inner* inner = view(ctx, sizeof(*inner));
  if (!own || !self || !inner) return XDP_ABORTED;
  if (!is_arp(inner) && inner->frame.type != bpf_htons(ETHERTYPE_IPV4)) return XDP_DROP;
  if (is_denied(inner, &eg_vsip_enforce_map, own->own.vni, inner->ip.src)) return XDP_ABORTED;
  rewrite(inner);

  struct host next;
  const struct host* known = is_arp(inner) ? NULL : find(&ep_host_cache, own->own.vni, inner->ip.dst);
  if (known) {
    next = *known;
  } else if (!own->subnet.bouncers.count || !find_node(own->subnet.bouncers.each[0], &next)) {
    return XDP_DROP;
  }
  const __u16 length = ctx->data_end - ctx->data + sizeof(struct geneve_wrap) - sizeof(struct frame);
  struct wrapped* packet =
      bpf_xdp_adjust_head(ctx, -(int)sizeof(struct geneve_wrap)) ? NULL : view(ctx, sizeof(*packet));
  if (!packet) return XDP_DROP;
  packet->outer = (struct geneve_wrap){
      .ip = {.version = 0x45, .tos = 0x28, .length = bpf_htons(length), .ttl = 64, .protocol = IPPROTO_UDP},
      .udp = {bpf_htons(1024), bpf_htons(GENEVE_PORT), bpf_htons(length - sizeof(struct ip)), 0},
      .option_words = 16,
      .protocol = bpf_htons(0x6558),
      .vni = bpf_htonl(own->own.vni << 8),
      .sender_option = {0x0111, 0x48, 3},
      .sender = {self->address, self->mac},
      .scaled_option = {0x0111, 0, 0},
      .pod_label = {0x0111, 0x50, 1},
      .namespace_label = {0x0111, 0x51, 1}};
  return send_to_host(ctx, &packet->outer, self, &next);
}

static __always_inline int deliver(struct xdp_md* ctx, struct wrapped* packet, const struct this_host* self,
                                   const struct endpoint* pod) {
  struct inner* inner = &packet->inner;
  if (is_denied(inner, &ing_vsip_enforce_map, vni_of(packet), inner->ip.dst)) return XDP_ABORTED;
  const struct endpoint_key source = {vni_of(packet), inner->ip.src};
  const struct host sender = packet->outer.sender;
  if (!is_arp(inner) && sender.address != self->address)
    bpf_map_update_elem(&ep_host_cache, &source, &sender, BPF_ANY);
  rewrite(inner);
  inner->frame.dst = pod->mac;
  const __u32 slot = pod->slot;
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
  const struct host bouncer = {packet->outer.ip.src, packet->outer.frame.src};
  return send_to_host(ctx, &packet->outer, self, &bouncer);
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
  const struct host sender = packet->outer.sender;
  return send_to_host(ctx, &packet->outer, self, &sender);
}

// For an address that is no endpoint here: to the node that was last heard from it, to its subnet's bouncer,
// or to the VPC's divider.
static __always_inline int route(struct xdp_md* ctx, struct wrapped* packet, const struct this_host* self,
                                 __be32 destination) {
  const __u64 vni = vni_of(packet);
  const struct host* known = find(&ep_host_cache, vni, destination);
  if (known) return send_to_host(ctx, &packet->outer, self, known);
  const struct subnet_key key = {96, {vni, destination}};
  const struct subnet* subnet = bpf_map_lookup_elem(&networks_map, &key);
  if (subnet) return send_to_first(ctx, &packet->outer, self, &subnet->bouncers);
  const struct addresses* dividers = bpf_map_lookup_elem(&vpc_map, &vni);
  return dividers ? send_to_first(ctx, &packet->outer, self, dividers) : XDP_DROP;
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
  const struct endpoint* known = find(&endpoints_map, vni_of(packet), destination);
  if (!known) return route(ctx, packet, self, destination);
  if (known->slot != NOT_HOSTED) return deliver(ctx, packet, self, known);
  if (arp && packet->inner.arp.operation == ARP_REQUEST) return answer_arp(ctx, packet, self, known);
  if (known->type == SCALED) return go_to_stage(ctx, SCALED_STAGE);
  return send_to_first(ctx, &packet->outer, self, &known->remotes);
}

SEC("xdp")
int _transit_scaled_endpoint(struct xdp_md* ctx) {
  const __u32 zero = 0;
  void* ports = bpf_map_lookup_elem(&port_map_ref, &zero);
  const struct this_host* self = node();
  struct wrapped* packet = view(ctx, sizeof(*packet));
  if (!ports || !self || !packet) return XDP_ABORTED;
  const struct inner* inner = &packet->inner;
  const struct port_key port = {{vni_of(packet), inner->ip.dst}, inner->udp.dst, inner->ip.protocol};
  const struct endpoint* service = bpf_map_lookup_elem(&endpoints_map, &port.service);
  if (!bpf_map_lookup_elem(ports, &port) || !service || !service->remotes.count) return XDP_DROP;
  packet->outer.scaled_option = (struct option){0x0111, 0x49, 7};
  packet->outer.message = MODIFY;
  packet->outer.backend = service->remotes.each[0];
  const struct host sender = packet->outer.sender;
  address_to(&packet->outer, self, &sender);
  return XDP_TX;
}
