// Checks the options and turns them into settings. The command line and the library both come through here.
#pragma once

#include "base/result.h"
#include "dnstrace/results.h"
#include "model/settings.h"

namespace dnstrace {

// The error names the option, as the command line spells it, and the value at fault.
Result<Settings> settings_from(const RunOptions& options);
// For `check`, --netns and --server say where to send from and to, and are no filters.
Result<CheckSettings> check_settings_from(const std::vector<std::string>& names, const RunOptions& options);
// Adds the filter that only a report has.
Status add_cause_filters(const std::vector<std::string>& causes, Selection& selection);

}  // namespace dnstrace
