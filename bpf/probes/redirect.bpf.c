// The kernel forgets where a program redirected a packet to before it drops the packet for that. These hooks
// are attached only once such a program is loaded.
#include "lib/hook.h"

#define REDIRECTS(helper)                                  \
  ON_ENTRY(helper) {                                       \
    struct cpu_notes* notes = notes_of_cpu();              \
    if (notes) notes->redirect_target = (__u64)ARG(1) + 1; \
    return 0;                                              \
  }

REDIRECTS(bpf_redirect)
REDIRECTS(bpf_redirect_peer)
REDIRECTS(bpf_redirect_neigh)

ON_TRACEPOINT(xdp_redirect_err) {
  struct cpu_notes* notes = notes_of_cpu();
  if (!notes) return 0;
  // The index comes last, after one more argument since Linux 5.13. Each load is hidden from the compiler,
  // which would otherwise make both.
  __u64 index;
  if (bpf_core_field_exists(struct bpf_redirect_info, map_id)) {
    asm volatile("%0 = *(u64 *)(%1 + 48)" : "=r"(index) : "r"(ctx));
  } else {
    asm volatile("%0 = *(u64 *)(%1 + 40)" : "=r"(index) : "r"(ctx));
  }
  notes->aborted_on = address_of((void*)ctx[0]);
  notes->redirect_target = index + 1;
  return 0;
}
