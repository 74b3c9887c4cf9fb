// A packet gets a new sk_buff when its device needs more headroom, as virtio-net and tunnels do.
//
// IPVS translates a packet just before this with no hook between, so its content could not join the two.
#include "lib/tracking.h"

static __always_inline bool grows_followed(const struct call* call) {
  return is_followed((void*)address_of(call->args[0]));
}

static __always_inline void after_growing(const struct call* call, __attribute__((unused)) int status) {
  move_slot((void*)address_of(call->args[0]), (void*)address_of(call->result));
}

ON_RETURN(skb_expand_head, 2, grows_followed, after_growing)
// Before Linux 5.15.
ON_RETURN(skb_realloc_headroom, 2, grows_followed, after_growing)
