// A BPF map that another program owns.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace dnstrace {

using MapBytes = std::vector<uint8_t>;

struct BpfMap {
  static constexpr size_t kNameLength = 15;  // the kernel keeps no more

  uint32_t id = 0;
  std::string name;
  uint32_t key_size = 0;
  uint32_t value_size = 0;  // a per-CPU map gives each CPU's value in a row, padded to eight bytes
};

}  // namespace dnstrace
