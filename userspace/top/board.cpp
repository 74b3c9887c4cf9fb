#include "top/board.h"

#include "output/words.h"

namespace dnstrace {
namespace {

int64_t second_of(Time time) {
  return time.time_since_epoch() / 1s;
}

int64_t period_of(Time time, size_t histogram) {
  return (time.time_since_epoch() + Board::kRateWindow * histogram) / (Board::kRateWindow * 2);
}

Board::Row& row_for(Board::Table& table, const std::string& name) {
  if (table.size() >= Board::kMostRows && !table.contains(name)) {
    table.erase(std::min_element(table.begin(), table.end(), [](const auto& left, const auto& right) {
      return left.second.used_at < right.second.used_at;
    }));
  }
  return table[name];
}

}  // namespace

void Board::Row::add(const Exchange& exchange, Time now) {
  used_at = now;
  Second& second = seconds_.at(second_of(now) % seconds_.size());
  if (second.number != second_of(now)) second = {second_of(now)};
  second.exchanges++;
  for (size_t i = 0; i < latencies_.size() && exchange.latency; i++) {
    auto& [period, histogram] = latencies_.at(i);
    if (std::exchange(period, period_of(now, i)) != period_of(now, i)) histogram = {};
    histogram.add(*exchange.latency);
  }
  if (!exchange.failed() || exchange.ignored) return;
  failures++;
  // An outage would copy thousands a second.
  if (second.failures++ == 0) last_failure = exchange;
}

uint64_t Board::Row::sum(uint32_t Second::*count, Time now) const {
  uint64_t total = 0;
  for (const Second& second : seconds_)
    total += second_of(now) - second.number < std::ssize(seconds_) ? second.*count : 0;
  return total;
}

double Board::Row::rate(Time now, Time start) const {
  // The latest second is not over.
  const Duration window =
      std::min(kRateWindow - 1s + now.time_since_epoch() % 1s, std::max<Duration>(now - start, 1s));
  return static_cast<double>(sum(&Second::exchanges, now)) / std::chrono::duration<double>(window).count();
}

uint64_t Board::Row::recent_failures(Time now) const {
  return sum(&Second::failures, now);
}

std::optional<Duration> Board::Row::latency(unsigned percent, Time now) const {
  const size_t older = now.time_since_epoch() % (kRateWindow * 2) < kRateWindow ? 1 : 0;
  const auto& [period, histogram] = latencies_.at(older);
  return period == period_of(now, older) ? histogram.percentile(percent) : std::nullopt;
}

void Board::add(const Exchange& exchange, Time now) {
  if (exchange.kind == Kind::connection) return;
  if (exchange.kind == Kind::dns) row_for(clients_, short_name(exchange.client)).add(exchange, now);
  if (exchange.ended_at_service()) return;
  row_for(backends_, server_name({.endpoint = exchange.backend.endpoint, .pod = exchange.backend.pod}) +
                         (exchange.kind == Kind::probe ? " (probed)" : ""))
      .add(exchange, now);
}

}  // namespace dnstrace
