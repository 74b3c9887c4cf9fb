#pragma once

#include "dnstrace/trace.h"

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
inline ExitStatus exit_status_of(const TraceTotals& totals, std::optional<int> command_status, bool fail) {
  if (fail && totals.failed > totals.ignored) return kFailuresFound;
  if (command_status.value_or(0) != 0) return kCommandFailed;
  return fail && totals.inconclusive ? kInconclusive : kDone;
}

}  // namespace dnstrace
