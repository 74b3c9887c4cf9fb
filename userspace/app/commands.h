#pragma once

#include "app/exit_status.h"
#include "app/options.h"

namespace dnstrace {

ExitStatus run_trace(const Options& options);
ExitStatus run_doctor(const Options& options);

}  // namespace dnstrace
