// The totals of a trace.
#pragma once

#include <map>

#include "model/ignored_cause.h"
#include "model/incident.h"

namespace dnstrace {

// They are the same on every node.
constexpr auto kStandbyBlindSpots = std::to_array<std::string_view>(
    {"on standby, the way between the sockets: no rule, route or device is named until a retry fails too",
     "on standby, a Service's backend on another node: its answers count under the Service's address",
     "on standby, queries that no socket here sends or receives, as those of VMs and gVisor pods, unless "
     "they are dropped",
     "on standby, the names in good answers, and so most advice about them"});

// Constant in size; a percentile is within 7% of the true value.
class LatencyHistogram {
 public:
  static Duration middle_of(size_t bucket);
  void add(Duration latency, uint64_t count = 1);
  // The middle of each bucket that is not empty, with its count.
  std::vector<LatencyBucket> buckets() const;
  std::optional<Duration> percentile(unsigned percent) const;

 private:
  static constexpr size_t kStepsPerDoubling = 8;
  std::array<uint64_t, 30 * kStepsPerDoubling> counts_{};
  uint64_t total_ = 0;
};

struct CauseTotals {
  uint64_t count = 0;
  // The first one's ends.
  Party client;
  Party target;
  bool other_ends = false;
};

struct BackendTotals {
  uint64_t exchanges = 0;
  uint64_t answered = 0;
  uint64_t bad_answers = 0;  // those of them that are failures all the same, as an error or a late one is
  std::string pod;
  Address next_hop;
  LatencyHistogram latencies;

  uint64_t failures() const { return exchanges - answered + bad_answers; }
};

// Exchanges with one backend that did not fail.
struct HealthyTotals {
  Kind kind = Kind::dns;
  Outcome outcome = Outcome::answered;
  Endpoint backend;
  std::string pod;
  Address next_hop;
  uint64_t count = 0;
  std::vector<LatencyBucket> latencies;
  std::optional<uint8_t> rcode;
  bool from_other_nodes = false;
};

// Good answers that the kernel counted on standby.
struct CountedAnswers {
  HealthyTotals totals;
  Time time{};
  std::string client_pod;
  Duration total_latency{};
};

struct NextHopTotals {
  uint64_t backends = 0;
  uint64_t exchanges = 0;
  uint64_t answered = 0;
};

// A failure that was named with --expect.
struct Expectation {
  IgnoredCause failure;
  uint64_t count = 0;
};

struct Summary {
  static constexpr size_t kMostBackends = 1024;

  uint64_t queries = 0;
  uint64_t probes = 0;
  uint64_t failed = 0;  // the ignored ones too
  uint64_t ignored = 0;
  std::map<Outcome, uint64_t> outcomes;
  std::map<uint8_t, uint64_t> rcodes;
  std::map<Doubt, uint64_t> doubts;  // of the unknown ones
  std::map<std::string_view, CauseTotals> causes;
  std::map<std::pair<Kind, Endpoint>, BackendTotals> backends;
  uint64_t unlisted = 0;            // exchanges whose backend found no room there
  std::vector<Incident> incidents;  // the most harmful first
  std::vector<Expectation> expectations;
  uint64_t lost_events = 0;
  bool is_partial = false;        // of a recording that lacks something
  bool has_other_causes = false;  // --cause left out exchanges whose end is known
  std::vector<std::string> blind_spots;
  std::vector<std::string> advice;
  std::optional<int> command_status;
  Duration elapsed{};

  void expect(const std::vector<IgnoredCause>& failures);
  void add(const Exchange& exchange);
  // For exchanges of which only the totals were kept.
  void add(const HealthyTotals& totals);
  // For one that --cause left out. It still bears on whether finding none of that cause proves anything.
  void add_of_other_cause(const Exchange& exchange);
  uint64_t exchanges() const { return queries + probes; }
  uint64_t count(Outcome outcome) const;
  // Whether finding no failure proves little.
  bool is_inconclusive() const;
  // The expected failures that did not happen, each as CAUSE or CAUSE:NS.
  std::vector<std::string> unmet_expectations() const;
  // The blind spots, and what else these totals lack.
  std::vector<std::string> not_seen() const;
  // The DNS backends' totals, by the gateway or tunnel peer that they lie behind.
  std::map<Address, NextHopTotals> next_hops() const;

 private:
  // Null if the table is full.
  BackendTotals* row_for(Kind kind, const Endpoint& backend, uint64_t count);
};

}  // namespace dnstrace
