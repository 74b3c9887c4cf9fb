#pragma once

#include "dnstrace/trace.h"
#include "model/summary.h"
#include "session/settings.h"

namespace dnstrace {

// The error names the option, as the command line spells it, and the value at fault.
Result<SessionSettings> settings_from(const TraceOptions& options);
TraceTotals public_totals(const Summary& summary);

}  // namespace dnstrace
