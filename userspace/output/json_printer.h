// One JSON object a line. The fields are a contract: see docs/reference.md.
#pragma once

#include "output/printer.h"

namespace dnstrace {

class JsonPrinter final : public Printer {
 public:
  struct Settings {
    std::string node;
    bool all_hops = false;  // give the hops of healthy exchanges too
    Duration (*wall_offset)() = wall_clock_offset;
  };

  explicit JsonPrinter(Settings settings) : settings_(std::move(settings)) {}

  std::string exchange(const Exchange& exchange) override;
  std::string change(const NodeChange& change) override;
  std::string recovery(const Recovery& recovery) override;
  std::string tick(Time, const Summary&) override { return {}; }
  std::string summary(const Summary& summary, Time now) override;

 private:
  Settings settings_;
};

}  // namespace dnstrace
