// The BPF maps that other software has made. Each is opened read-only, and only for the one call.
#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/result.h"

namespace dnstrace {

std::optional<bpf_map_info> bpf_map_info_of(uint32_t id);
// The programs or maps that an array of them holds.
std::vector<uint32_t> bpf_ids_in(const bpf_map_info& array);
// Empty if there is no such entry.
Result<std::vector<uint8_t>> bpf_map_value(uint32_t id, std::span<const uint8_t> key);
// Fails if there are too many to go through.
Result<std::vector<std::vector<uint8_t>>> bpf_map_keys(uint32_t id);

}  // namespace dnstrace
