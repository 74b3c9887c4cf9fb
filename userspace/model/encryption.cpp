#include "model/encryption.h"

#include <fmt/core.h>

namespace dnstrace {

std::string describe(const IpsecPolicy& policy) {
  constexpr auto kDirections = std::to_array<std::string_view>({"in", "out", "fwd"});
  std::string words = fmt::format("src {} dst {}", policy.src.to_string(), policy.dst.to_string());
  if (policy.protocol != 0) words += fmt::format(" proto {}", policy.protocol);
  if (policy.src_port != 0) words += fmt::format(" sport {}", policy.src_port);
  if (policy.dst_port != 0) words += fmt::format(" dport {}", policy.dst_port);
  return fmt::format("{} dir {}{}", words, kDirections.at(static_cast<size_t>(policy.direction)),
                     policy.blocks ? " action block" : "");
}

}  // namespace dnstrace
