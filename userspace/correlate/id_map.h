// A hash table for numbers that come and go with every packet.
#pragma once

#include <tsl/robin_map.h>

#include <cstdint>

namespace dnstrace {

// The table takes the low bits, and packets' ids differ in the high ones.
struct SpreadBits {
  size_t operator()(uint64_t number) const { return number * 0x9e3779b97f4a7c15 >> 32; }
};

// An insertion or removal moves the other entries.
template <typename Value>
using IdMap = tsl::robin_map<uint64_t, Value, SpreadBits>;

}  // namespace dnstrace
