// Conntrack makes an entry for a packet, or fails to.
#include "lib/tracking.h"

static __always_inline bool confirms_followed(const struct call* call) {
  return is_followed(call->args[0]);
}

// Runs only for a flow's first packet.
static __always_inline void after_confirm(const struct call* call, int verdict) {
  if (confirms_followed(call))
    slot_for(call->args[0])->notes |= verdict ? DT_NOTE_NEW_ENTRY : DT_NOTE_NEW_ENTRY | DT_NOTE_CLASH;
}

ON_RETURN(__nf_conntrack_confirm, 1, confirms_followed, after_confirm)

// Runs only when the table is full, and says whether it made room.
static __always_inline void after_early_drop(const struct call* call, int made_room) {
  struct cpu_notes* notes = notes_of_cpu();
  if (call && notes) notes->conntrack_full = !(__u8)made_room;
}

ON_RETURN(early_drop, 2, always, after_early_drop)
