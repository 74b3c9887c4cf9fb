#pragma once

#include "model/summary.h"

namespace dnstrace {

// A contract: see docs/reference.md.
enum ExitStatus : uint8_t {
  kDone = 0,
  kFailuresFound = 1,
  kBadUsage = 2,
  kCannotTrace = 3,
  kInconclusive = 4,
  kCommandFailed = 5,
};

// `fail` is the --fail option.
inline ExitStatus exit_status_of(const Summary& summary, bool fail) {
  if (fail && summary.failed > summary.ignored) return kFailuresFound;
  if (summary.command_status.value_or(0) != 0) return kCommandFailed;
  return fail && summary.is_inconclusive() ? kInconclusive : kDone;
}

}  // namespace dnstrace
