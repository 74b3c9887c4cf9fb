// Checks the options and turns them into settings. The command line and the library both come through here.
#pragma once

#include "base/result.h"
#include "dnstrace/trace.h"
#include "model/settings.h"

namespace dnstrace {

// The error names the option, as the command line spells it, and the value at fault.
Result<Settings> settings_from(const TraceOptions& options);

}  // namespace dnstrace
