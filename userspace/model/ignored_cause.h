#pragma once

#include <string>

namespace dnstrace {

// A failure that the user expects.
struct IgnoredCause {
  std::string cause;
  std::string pod_namespace;  // empty for any
};

}  // namespace dnstrace
