#pragma once

#include "dnstrace/trace.h"
#include "model/summary.h"

namespace dnstrace {

inline TraceTotals public_totals(const Summary& summary) {
  return {summary.exchanges(),       summary.failed,    summary.ignored, summary.lost_events,
          summary.is_inconclusive(), summary.not_seen()};
}

}  // namespace dnstrace
