#pragma once

#include "model/summary.h"

namespace dnstrace {

// Turns results into the text to write. An empty string means that there is nothing to say yet.
class Printer {
 public:
  virtual ~Printer() = default;
  virtual std::string exchange(const Exchange& exchange) = 0;
  virtual std::string change(const NodeChange&) { return {}; }
  virtual std::string recovery(const Recovery&) { return {}; }
  // As it opens, and as it ends.
  virtual std::string incident(const Incident&) { return {}; }
  // For healthy exchanges that are not printed.
  virtual void count_answers(Time, uint64_t /*count*/) {}
  virtual std::string state(const StateListing&) { return {}; }
  virtual std::string tick(Time, const Summary& /*so_far*/) { return {}; }
  // What to put ahead of all else, for a caller that has held that back. It is called before summary().
  virtual std::string lead(const Summary&) { return {}; }
  virtual std::string summary(const Summary& summary, Time now) = 0;
};

}  // namespace dnstrace
