#pragma once

#include "app/exit_status.h"
#include "app/options.h"
#include "base/log.h"

namespace dnstrace {

ExitStatus run_trace(const Options& options);
ExitStatus run_top(const Options& options, const Settings& settings);
ExitStatus print_check(const Options& options);
ExitStatus print_report(const Options& options);
ExitStatus export_history(const Options& options);
ExitStatus run_pods(const Options& options, const Settings& settings);
ExitStatus run_doctor(const Options& options, const Settings& settings);

// Logs the error, and gives the status to end with.
inline ExitStatus fail(const Error& error, ExitStatus status) {
  log::error(error.message);
  return status;
}

}  // namespace dnstrace
