#include "lib/drops.h"

// Any drop uses the notes up, followed or not: they are about the next one.
__noinline __u64 take_cpu_notes(__u64 device) {
  struct cpu_notes* left = notes_of_cpu();
  if (!left) return 0;
  __u64 notes = (__u64)left->redirect_target << 32 | (left->conntrack_full ? DT_NOTE_TABLE_FULL : 0);
  if (left->aborted_on && left->aborted_on == device) notes |= DT_NOTE_XDP_ABORTED;
  left->conntrack_full = 0;
  left->aborted_on = 0;
  left->redirect_target = 0;
  return notes;
}
