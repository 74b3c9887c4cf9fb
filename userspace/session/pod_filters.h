#pragma once

#include "base/result.h"
#include "model/pod.h"
#include "model/selection.h"

namespace dnstrace {

// Gives each --pod its namespace. A pod that is not there is an error that lists near matches. A glob or a
// namespace with no pod yet is only a warning if `may_come_later`.
Status resolve_pod_filters(Selection& selection, const std::vector<std::string>& pods, bool may_come_later);

// A pod's name or glob as "NS/NAME".
std::string with_namespace(const std::string& glob, const Selection& selection);

}  // namespace dnstrace
