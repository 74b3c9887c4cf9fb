#include "base/version.h"

#include <dnstrace_version.h>

namespace dnstrace {

std::string program_version() {
  return "dnstrace " DNSTRACE_VERSION " (commit " DNSTRACE_COMMIT ")";
}

}  // namespace dnstrace
