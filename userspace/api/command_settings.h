// What `check` and `report` need besides a trace's settings. The commands and the library both come through
// here.
#pragma once

#include "check/run.h"
#include "dnstrace/results.h"
#include "replay/replay.h"

namespace dnstrace {

Result<std::pair<CheckSettings, Settings>> settings_for_check(const std::vector<std::string>& names,
                                                              RunOptions options);
Result<ReplaySettings> settings_for_report(ReportOptions options, const std::vector<Run>& runs);

}  // namespace dnstrace
