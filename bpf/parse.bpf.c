#include "lib/parse.h"

__noinline __u32 skip_extension_headers(__u64 start, __u32 protocol) {
  __u32 skipped = 0;
  __u32 flags = 0;
  for (int i = 0; i < MAX_EXTENSION_HEADERS && is_extension_header(protocol); i++) {
    const __u32 header = bpf_ntohl(PEEK(__be32, start, skipped));
    if (protocol == NEXT_FRAGMENT) {
      if (header & 0xfff8) return 0;
      flags = DT_FRAGMENT;
      skipped += 8;
    } else {
      skipped += (((header >> 16) & 0xff) + 1) * 8;
    }
    protocol = header >> 24;
  }
  return skipped << 16 | flags << 8 | (protocol & 0xff);
}
