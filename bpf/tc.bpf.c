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

static __always_inline struct dt_packet_record* start_crossing_report(struct __sk_buff* ctx,
                                                                      const struct sk_buff* skb,
                                                                      enum dt_site site) {
  const __u64 header = network_header_of(skb);
  const __u16 ethertype = bpf_ntohs(ctx->protocol);
  struct sighting seen;
  if (!sight_any(skb, header, ethertype, &seen, site)) return NULL;
  struct dt_packet_slot* slot = slot_for(skb);
  if (slot->needs_bytes) {
    const __u32 wanted = bytes_wanted(&seen.parsed.headers, slot->role);
    const __u32 start = seen.parsed.payload - (__u64)READ(skb, data);
    slot->needs_bytes = send_frame_bytes(ctx, slot->packet, start, wanted) < wanted;
  }
  return start_report(skb, &seen, site);
}

static __always_inline int on_crossing(struct __sk_buff* ctx, enum dt_site site) {
  // The context is the sk_buff.
  const struct sk_buff* skb = (void*)address_of(ctx);
  if (!is_followed(skb)) return TC_CONTINUE;
  struct dt_packet_record* record = start_fast_report(skb, slot_for(skb), network_header_of(skb), site);
  if (!record) record = start_crossing_report(ctx, skb, site);
  if (!record) return TC_CONTINUE;
  record->netns = settings.node_netns;
  record->ifindex = ctx->ifindex;
  const struct net_device* dev = FETCH(skb, dev);
  FETCH_WORDS(&record->device, dev, name);
  submit_record(record);
  return TC_CONTINUE;
}

SEC("tc")
int dnstrace_in(struct __sk_buff* ctx) {
  return on_crossing(ctx, DT_SITE_TC_INGRESS);
}

SEC("tc")
int dnstrace_out(struct __sk_buff* ctx) {
  return on_crossing(ctx, DT_SITE_TC_EGRESS);
}
