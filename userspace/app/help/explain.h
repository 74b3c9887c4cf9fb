#pragma once

#include "base/result.h"

namespace dnstrace {

// What `dnstrace explain` prints: one cause, or a line for each if `id` is empty. With `json`, an object a
// line.
Result<std::string> explain(const std::string& id, bool json);

}  // namespace dnstrace
