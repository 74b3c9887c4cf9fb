// Counters for Prometheus. The names and labels are a contract: see docs/metrics.md.
#pragma once

#include <map>

#include "model/summary.h"

namespace dnstrace {

class Metrics {
 public:
  static constexpr size_t kMostValues = 100;

  struct Losses {
    uint64_t events = 0;
    uint64_t unrecorded = 0;
    uint64_t blind_spots = 0;
    bool is_standing_by = false;
  };

  void add(const Exchange& exchange);
  void add(const CountedAnswers& answers);
  // As it opens, and as it ends.
  void add(const Incident& incident);
  // In the text format.
  std::string page(const Losses& losses) const;

 private:
  // In microseconds.
  static constexpr std::array<int64_t, 14> kBounds{250,   500,    1000,   2500,   5000,    10000,   25000,
                                                   50000, 100000, 250000, 500000, 1000000, 2500000, 5000000};

  // The counts of one value of a label.
  struct Series {
    Time last_used{};
    std::map<std::pair<Kind, Outcome>, uint64_t> exchanges;
    std::map<std::tuple<Kind, std::string_view, bool>, uint64_t> failures;  // by cause, and whether ignored
  };
  struct Histogram {
    std::array<uint64_t, kBounds.size() + 1> counts{};
    Duration sum{};

    void count(Duration latency, uint64_t times);
  };
  using SeriesByValue = std::map<std::string, Series, std::less<>>;

  std::string incident_lines() const;
  static Series& series_for(SeriesByValue& all, std::string_view value, Time now);

  std::map<std::string_view, uint64_t> incidents_;       // by cause
  std::map<RecordId, std::string_view> open_incidents_;  // their causes as they opened
  std::map<uint8_t, uint64_t> rcodes_;
  SeriesByValue namespaces_;
  SeriesByValue backends_;
  std::map<Kind, Histogram> latencies_{{Kind::dns, {}}, {Kind::probe, {}}};
};

}  // namespace dnstrace
