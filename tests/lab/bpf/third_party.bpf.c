// Third-party programs, which drop or mistreat DNS queries over UDP and IPv4.
#define BPF_NO_PRESERVE_ACCESS_INDEX
#include "vmlinux.h"

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum { ETHERTYPE_IPV4 = 0x0800, DNS_PORT = 53, TC_NEXT = -1, TC_DROP = 2, MISSING_IFINDEX = 9999 };

static __always_inline bool is_query(long start, long end) {
  const struct ethhdr* frame = (void*)start;
  const struct iphdr* ip = (void*)(frame + 1);
  const struct udphdr* udp = (void*)(ip + 1);
  return (void*)(udp + 1) <= (void*)end && frame->h_proto == bpf_htons(ETHERTYPE_IPV4) &&
         ip->protocol == IPPROTO_UDP && udp->dest == bpf_htons(DNS_PORT);
}

SEC("xdp")
int xdp_let_through(struct xdp_md* ctx) {
  return ctx ? XDP_PASS : XDP_ABORTED;
}

SEC("xdp")
int xdp_drop_every_query(struct xdp_md* ctx) {
  return is_query(ctx->data, ctx->data_end) ? XDP_DROP : XDP_PASS;
}

SEC("xdp")
int xdp_abort_query(struct xdp_md* ctx) {
  return is_query(ctx->data, ctx->data_end) ? XDP_ABORTED : XDP_PASS;
}

SEC("xdp")
int xdp_misdirect(struct xdp_md* ctx) {
  return is_query(ctx->data, ctx->data_end) ? bpf_redirect(MISSING_IFINDEX, 0) : XDP_PASS;
}

SEC("tc")
int tc_drop_query(struct __sk_buff* ctx) {
  return is_query(ctx->data, ctx->data_end) ? TC_DROP : TC_NEXT;
}

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 2);
  __type(key, __u32);
  __type(value, __u32);
} xdp_stages SEC(".maps"), tc_stages SEC(".maps");

SEC("xdp")
int xdp_entry(struct xdp_md* ctx) {
  bpf_tail_call(ctx, &xdp_stages, 0);
  return XDP_PASS;
}

SEC("tc")
int tc_entry(struct __sk_buff* ctx) {
  bpf_tail_call(ctx, &tc_stages, 0);
  return TC_NEXT;
}

SEC("tc")
int tc_misdirect(struct __sk_buff* ctx) {
  return is_query(ctx->data, ctx->data_end) ? bpf_redirect(MISSING_IFINDEX, 0) : TC_NEXT;
}

// To the pod dns1, with nothing for the way back.
static __always_inline int translate(struct __sk_buff* ctx, bool with_checksums) {
  enum { IP = sizeof(struct ethhdr), UDP = IP + sizeof(struct iphdr) };
  if (!is_query(ctx->data, ctx->data_end)) return TC_NEXT;
  __u32 service = 0;
  const __u32 backend = bpf_htonl(10 << 24 | 244 << 16 | 1 << 8 | 9);
  bpf_skb_load_bytes(ctx, IP + offsetof(struct iphdr, daddr), &service, sizeof(service));
  bpf_skb_store_bytes(ctx, IP + offsetof(struct iphdr, daddr), &backend, sizeof(backend), 0);
  if (!with_checksums) return TC_NEXT;
  bpf_l3_csum_replace(ctx, IP + offsetof(struct iphdr, check), service, backend, sizeof(backend));
  bpf_l4_csum_replace(ctx, UDP + offsetof(struct udphdr, check), service, backend,
                      BPF_F_PSEUDO_HDR | sizeof(backend));
  return TC_NEXT;
}

SEC("tc")
int tc_dnat(struct __sk_buff* ctx) {
  return translate(ctx, true);
}

SEC("tc")
int tc_careless(struct __sk_buff* ctx) {
  return translate(ctx, false);
}
