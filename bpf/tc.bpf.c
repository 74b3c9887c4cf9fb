// A packet crosses a device's tc hook, the one place where all of its bytes can be read on any kernel.
#include "lib/report.h"

// Lets every later program and filter run. TC_ACT_OK would skip the network plugin's.
enum { TC_CONTINUE = -1 };

// Global, so that the verifier walks it once.
__noinline __u32 send_frame_bytes(struct __sk_buff* ctx, __u64 packet, __u32 start, __u32 end) {
  __u32 offset = 0;
  for (int i = 0; i < MAX_CHUNKS && offset < end; i++) {
    __u64 size = end - offset;
    barrier_var(size);
    if (size > DT_CHUNK_SIZE) size = DT_CHUNK_SIZE;
    // Written so that old verifiers see a size of at least one.
    size--;
    barrier_var(size);
    if (size >= DT_CHUNK_SIZE) break;
    size++;
    struct dt_bytes_record* record = start_chunk(packet, offset, size);
    if (!record) break;
    if (bpf_skb_load_bytes(ctx, start + offset, record->bytes, size)) {
      bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
      break;
    }
    submit_record(record);
    offset += size;
  }
  return offset;
}

static __always_inline int on_crossing(struct __sk_buff* ctx, enum dt_site site) {
  if (!is_followed(ctx)) return TC_CONTINUE;
  // The context is the sk_buff. Reading its address back from the table makes it a plain number.
  const struct sk_buff* skb = *(const struct sk_buff* volatile*)&slot_for(ctx)->skb;
  struct sighting seen;
  if (!control.live || (const void*)skb != ctx || !sight_known(skb, &seen, site)) return TC_CONTINUE;

  if (seen.slot->needs_bytes) {
    const __u32 wanted = bytes_wanted(&seen.parsed.headers, seen.role);
    const __u32 start = seen.parsed.cursor - (__u64)READ(skb, data);
    seen.slot->needs_bytes = send_frame_bytes(ctx, seen.packet, start, wanted) < wanted;
  }
  struct dt_packet_record* record = start_report(skb, &seen, site);
  if (!record) return TC_CONTINUE;
  place_on_device(record, READ(skb, dev));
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
