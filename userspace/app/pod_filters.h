#pragma once

#include "analysis/selection.h"
#include "base/result.h"
#include "model/pod.h"

namespace dnstrace {

// Gives each --pod its namespace. A pod that is not there is an error that lists near matches. A glob or a
// namespace with no pod yet is only a warning if `may_come_later`.
Status resolve_pod_filters(Selection& selection, const std::vector<LocalPod>& pods, bool may_come_later);

}  // namespace dnstrace
