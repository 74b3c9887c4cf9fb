// Third-party programs, which drop DNS queries over UDP and IPv4.
#define BPF_NO_PRESERVE_ACCESS_INDEX
#include "vmlinux.h"

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum { ETHERTYPE_IPV4 = 0x0800, DNS_PORT = 53, TC_NEXT = -1, TC_DROP = 2 };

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

SEC("tc")
int tc_drop_query(struct __sk_buff* ctx) {
  return is_query(ctx->data, ctx->data_end) ? TC_DROP : TC_NEXT;
}
