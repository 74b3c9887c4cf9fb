// Turns results into the types of the public headers, and errors into exceptions.
#pragma once

#include "base/result.h"
#include "dnstrace/results.h"
#include "output/json_printer.h"

namespace dnstrace {

// An option that is at fault makes it `bad_option`, in place of `cannot_trace`.
template <typename T>
T take(Result<T> result, TraceError::Kind kind) {
  using enum TraceError::Kind;
  if (!result)
    throw TraceError(result.error().is_callers && kind == cannot_trace ? bad_option : kind,
                     result.error().message);
  return std::move(*result);
}

TraceTotals public_totals(const Summary& summary);

class PublicForms {
 public:
  explicit PublicForms(const JsonPrinter::Settings& settings) : settings_(settings), json_(settings) {}

  TracedExchange brief(const Exchange& exchange);
  DetailedExchange of(const Exchange& exchange);
  TracedChange of(const NodeChange& change) const;
  TracedIncident of(const Incident& incident);
  Conclusion of(const Summary& summary);

 private:
  std::chrono::system_clock::time_point wall_time(Time time) const;
  std::string node_or_own(std::string_view node) const;
  TracedHop of(const Exchange& exchange, const Hop& hop) const;

  JsonPrinter::Settings settings_;
  JsonPrinter json_;
};

}  // namespace dnstrace
