// What the libFuzzer targets share.
#pragma once

#include <cstdlib>

#include "base/file.h"
#include "model/event.h"

namespace dnstrace::fuzz {

// Defining one adds it to the program. `runs` is its share of a check; a slow target gets fewer.
struct Target {
  using Function = void (*)(std::string_view input);

  Target(std::string_view name, int runs, Function function);
};

inline void require(bool condition) {
  if (!condition) std::abort();
}

inline void require_harmless(std::string_view output) {
  require(!contains(output, "\x1b"));
}

inline Bytes bytes_in(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

// These two take from the front of the input, and give zero or less once it runs out.
inline uint8_t take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<uint8_t>(input.front());
  input.remove_prefix(1);
  return byte;
}

inline std::string_view take(std::string_view& input, size_t size) {
  const std::string_view taken = input.substr(0, size);
  input.remove_prefix(taken.size());
  return taken;
}

// Each is an allocation of its own, so that it is aligned as the kernel's are, and ASan guards its end.
std::vector<std::vector<uint8_t>> pieces_of(std::string_view input);
UniqueFd file_holding(std::string_view bytes);

}  // namespace dnstrace::fuzz
