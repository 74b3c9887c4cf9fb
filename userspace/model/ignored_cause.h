#pragma once

#include <string>

namespace dnstrace {

// A failure that the user expects.
struct IgnoredCause {
  std::string cause;
  std::string pod_namespace;  // empty for any

  std::string to_string() const { return pod_namespace.empty() ? cause : cause + ":" + pod_namespace; }
};

}  // namespace dnstrace
