// A packet crosses a device's tc hook, the one place where all of its bytes can be read on any kernel.
#include "lib/fast_path.h"

// Lets every later program and filter run. TC_ACT_OK would skip the network plugin's.
enum { TC_CONTINUE = -1 };

// Both are global, so that the verifier walks each once.
__noinline __u32 send_frame_chunk(struct __sk_buff* ctx, __u64 packet, __u32 start, __u32 offset, __u32 end) {
  const __u64 size = chunk_size(offset, end);
  struct dt_bytes_record* record = size ? start_chunk(packet, offset, size) : NULL;
  if (!record) return 0;
  return finish_chunk(record, bpf_skb_load_bytes(ctx, start + offset, record->bytes, size)) ? size : 0;
}

__noinline __u32 send_frame_bytes(struct __sk_buff* ctx, __u64 packet, __u32 start, __u32 end) {
  __u32 offset = 0;
  for (int i = 0; i < MAX_CHUNKS && offset < end; i++) {
    const __u32 sent = send_frame_chunk(ctx, packet, start, offset, end);
    if (!sent) break;
    offset += sent;
  }
  return offset;
}

static __always_inline void report_crossing(struct report report, const struct __sk_buff* ctx,
                                            const struct sk_buff* skb) {
  report.record->netns = settings.node_netns;
  report.record->ifindex = ctx->ifindex;
  const struct net_device* dev = FETCH(skb, dev);
  FETCH_WORDS(&report.record->device, dev, name);
  submit_hop(report);
}

static __noinline int on_any_crossing(struct __sk_buff* ctx, enum dt_site site) {
  const struct sk_buff* skb = (void*)address_of(ctx);
  struct sighting seen;
  if (!sight_any(skb, network_header_of(skb), bpf_ntohs(ctx->protocol), &seen, site)) return TC_CONTINUE;
  struct dt_packet_slot* slot = slot_for(skb);
  if (slot->needs_bytes) {
    const __u32 wanted = bytes_wanted(&seen.parsed.headers, slot->role);
    const __u32 start = seen.parsed.payload - (__u64)READ(skb, data);
    slot->needs_bytes = send_frame_bytes(ctx, slot->packet, start, wanted) < wanted;
  }
  // start_report() would read the payload from pages, for which Linux before 6.9 leaves this program no
  // stack.
  const struct report report = {
      .record = fill_report(reserve_packet_record(sizeof(struct dt_packet_record)), skb, &seen, slot, site)};
  if (report.record) report_crossing(report, ctx, skb);
  return TC_CONTINUE;
}

// Not inlined, so that most packets do not pay for its registers.
static __noinline int on_followed_crossing(struct __sk_buff* ctx, struct dt_packet_slot* slot,
                                           enum dt_site site) {
  const struct sk_buff* skb = (void*)address_of(ctx);
  const struct report report = start_fast_report(skb, slot, network_header_of(skb), site);
  if (!report.record) return on_any_crossing(ctx, site);
  report_crossing(report, ctx, skb);
  return TC_CONTINUE;
}

static __always_inline int on_crossing(struct __sk_buff* ctx, enum dt_site site) {
  // The context is the sk_buff.
  struct dt_packet_slot* slot = own_slot_of((void*)address_of(ctx));
  return slot ? on_followed_crossing(ctx, slot, site) : TC_CONTINUE;
}

SEC("tc")
int dnstrace_in(struct __sk_buff* ctx) {
  return on_crossing(ctx, DT_SITE_TC_INGRESS);
}

SEC("tc")
int dnstrace_out(struct __sk_buff* ctx) {
  return on_crossing(ctx, DT_SITE_TC_EGRESS);
}
