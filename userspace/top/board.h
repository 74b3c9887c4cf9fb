// The rates, failures and latencies of each pod and backend, for the live view.
#pragma once

#include <map>

#include "model/summary.h"

namespace dnstrace {

class Board {
 public:
  static constexpr size_t kMostRows = 512;  // of each table
  static constexpr Duration kRateWindow = 10s;

  class Row {
   public:
    void add(const Exchange& exchange, Time now);
    // Of the last ten seconds, or of the time since `start` if that is less.
    double rate(Time now, Time start) const;
    uint64_t recent_failures(Time now) const;
    // Of the last ten to twenty seconds.
    std::optional<Duration> latency(unsigned percent, Time now) const;

    uint64_t failures = 0;
    std::optional<Exchange> last_failure;
    Time used_at{};

   private:
    struct Second {
      int64_t number = 0;
      uint32_t exchanges = 0;
      uint32_t failures = 0;
    };

    uint64_t sum(uint32_t Second::*count, Time now) const;

    std::array<Second, kRateWindow / 1s> seconds_{};
    // Each is cleared every twenty seconds, ten seconds after the other.
    std::array<std::pair<int64_t, LatencyHistogram>, 2> latencies_{};
  };
  using Table = std::map<std::string, Row>;

  void add(const Exchange& exchange, Time now);

  const Table& clients() const { return clients_; }
  const Table& backends() const { return backends_; }

 private:
  Table clients_;
  Table backends_;
};

}  // namespace dnstrace
