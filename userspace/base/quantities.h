// Durations and sizes as people type them, in either case and with or without spaces.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/time.h"

namespace dnstrace {

// "500ms", "1.5h", "1h30m", "2 minutes". A bare number is seconds. Zero is refused.
std::optional<Duration> parse_duration(std::string_view text);
// "200M", "100mb", "100Mi", "1.5GiB": all are powers of 1024. A bare number counts `bare_unit`s.
std::optional<uint64_t> parse_size(std::string_view text, uint64_t bare_unit = 1);

}  // namespace dnstrace
