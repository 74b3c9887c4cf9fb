#pragma once

#include <string>

namespace dnstrace {

// As in "dnstrace 0.1.0 (commit 0123456789ab)".
std::string program_version();

}  // namespace dnstrace
