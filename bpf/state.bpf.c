#include "lib/state.h"

// The kernel offers its tracing helpers only to programs under a GPL-compatible licence.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct dt_config settings = {};
struct dt_control control = {};
struct dt_packet_slot packet_slots[1 << SLOT_PAIR_BITS][2] = {};
struct dt_saved_call saved_calls[1 << CALL_SLOT_BITS] = {};
struct dt_trail trails[1 << TRAIL_BITS] = {};
struct dt_encrypted_slot encrypted_slots[1 << ENCRYPTED_BITS] = {};
struct dt_encrypted_arrival encrypted_arrivals[1 << ENCRYPTED_BITS] = {};
__u32 described_paths[1 << RULE_CACHE_BITS] = {};
__u8 header_distances[1 << RULE_CACHE_BITS] = {};
