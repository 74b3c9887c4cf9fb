#pragma once

#include "dnstrace/results.h"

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
inline ExitStatus exit_status_of(const Conclusion& conclusion, std::optional<int> command_status, bool fail) {
  const TraceTotals& totals = conclusion.totals;
  if ((fail && totals.failed > totals.ignored) || !conclusion.unmet_expectations.empty())
    return kFailuresFound;
  if (command_status.value_or(0) != 0) return kCommandFailed;
  return fail && totals.inconclusive ? kInconclusive : kDone;
}

}  // namespace dnstrace
