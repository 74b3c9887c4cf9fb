#include "lib/payload.h"

enum { MAX_FRAGMENTS = 8, X86_PAGE_SHIFT = 12 };

// skb_frag_t has been bio_vec and its own struct, always with this layout.
struct page_fragment {
  __u64 page;
  __u32 size;
  __u32 offset;
};

// Global, so that the verifier does not walk it for each turn of the loop. Returns the bytes sent.
__noinline __u32 send_memory_chunk(__u64 packet, __u64 address, __u32 offset, __u32 end) {
  const __u64 size = chunk_size(offset, end);
  struct dt_bytes_record* record = size ? start_chunk(packet, offset, size) : NULL;
  if (!record) return 0;
  return finish_chunk(record, bpf_probe_read_kernel(record->bytes, size, (void*)address)) ? size : 0;
}

// This and the next return the offset in the payload that they reached.
__noinline __u32 send_memory(__u64 packet, __u64 address, __u32 offset, __u32 end) {
  for (int i = 0; i < MAX_CHUNKS && offset < end; i++) {
    const __u32 sent = send_memory_chunk(packet, address, offset, end);
    if (!sent) break;
    address += sent;
    offset += sent;
  }
  return offset;
}

// Zero for device memory, which has no page, and which a set low bit marks.
__noinline __u64 address_of_page(__u64 page) {
  if (page & 1) return 0;
  const __u64 page_array = PEEK(__u64, settings.vmemmap_base_symbol, 0);
  const __u64 frame = (page - page_array) / bpf_core_type_size(struct page);
  return PEEK(__u64, settings.page_offset_base_symbol, 0) + (frame << X86_PAGE_SHIFT);
}

static __always_inline __u64 shared_info_of(__u64 skb) {
  const struct sk_buff* buffer = (void*)skb;
  return (__u64)BPF_CORE_READ(buffer, head) + BPF_CORE_READ(buffer, end);
}

__noinline __u64 address_in_fragment(__u64 skb, __u32 skip, __u32 size) {
  const struct skb_shared_info* info = (void*)shared_info_of(skb);
  if (!settings.vmemmap_base_symbol || !BPF_CORE_READ(info, nr_frags)) return 0;
  const struct page_fragment fragment = PEEK(struct page_fragment, info, bpf_core_field_offset(info->frags));
  const __u64 address = address_of_page(fragment.page);
  return address && skip + size <= fragment.size ? address + fragment.offset + skip : 0;
}

// Inlined, since a frame of its own would take the hooks that call this to the limit of their stack.
static __always_inline __u32 send_fragments(__u64 packet, __u64 shared_info, __u32 skip, __u32 offset,
                                            __u32 end) {
  if (!settings.vmemmap_base_symbol) return offset;
  const struct skb_shared_info* info = (void*)shared_info;

  const __u64 list = shared_info + bpf_core_field_offset(info->frags);
  const __u8 count = BPF_CORE_READ(info, nr_frags);

  for (__u64 i = 0; i < MAX_FRAGMENTS && i < count && offset < end; i++) {
    const struct page_fragment fragment = PEEK(struct page_fragment, list, i * sizeof(fragment));
    const __u64 address = address_of_page(fragment.page);
    if (!address || skip >= fragment.size) break;
    const __u32 size = fragment.size - skip;
    const __u32 stop = end - offset < size ? end : offset + size;
    offset = send_memory(packet, address + fragment.offset + skip, offset, stop);
    if (offset != stop) break;
    skip = 0;
  }
  return offset;
}

__noinline __u32 send_payload(__u64 packet, __u64 skb, __u64 address, __u64 linear_end, __u32 wanted) {
  const __s64 linear = (__s64)(linear_end - address);
  if (linear >= wanted && wanted <= DT_CHUNK_SIZE) return send_memory_chunk(packet, address, 0, wanted);
  const __u32 sent = linear > 0 ? send_memory(packet, address, 0, linear < wanted ? linear : wanted) : 0;
  if (sent == wanted || sent < linear) return sent;
  return send_fragments(packet, shared_info_of(skb), sent - linear, sent, wanted);
}
