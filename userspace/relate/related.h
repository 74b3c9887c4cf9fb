// Ties a failed exchange to the failures behind it. An exchange is held until those can be known.
#pragma once

#include <deque>
#include <list>

#include "diagnose/diagnosis.h"
#include "relate/dependencies.h"

namespace dnstrace {

class RelatedExchanges {
 public:
  using Output = std::function<void(Exchange&&)>;

  // Whether a namespace has a query with that question's hash open.
  using IsAsking = std::function<bool(uint64_t question, NetnsId netns)>;

  // A query over UDP, as conntrack knows it.
  struct Flow {
    RecordId id = 0;
    Time start{};
    Tuple asked;
    Tuple translated;
    uint16_t type = 0;
  };

  RelatedExchanges(Knowledge& knowledge, IsAsking is_asking, Output output)
      : knowledge_(knowledge), is_asking_(std::move(is_asking)), output_(std::move(output)) {}

  // Any of them may turn out to have won a conntrack race.
  void note_flow(const Flow& flow) { flows_[next_flow_++ % flows_.size()] = flow; }
  Dependencies& dependencies() { return dependencies_; }
  void add(Exchange&& exchange, Time now);
  void on_tick(Time now, bool last_call);
  bool holds_any_before(Time time) const;
  std::vector<Exchange> held_between(Time from, Time until) const;

 private:
  struct Failure {
    RecordId id = 0;
    Time start{};
    Time end{};
    Party client;
    Endpoint target;
    std::optional<uint64_t> question;
    std::string_view cause;
  };
  struct Held {
    Exchange exchange;
    Time since{};
    bool awaits_excuse = false;
    std::optional<bool> is_explained;    // by an upstream failure, while the server is still asking
    std::optional<Time> yields_until{};  // to its upstream failure, which is reported first
  };
  struct ProbeRecord {
    uint32_t host_link = 0;  // of the pod that had the address; a new pod may get it within seconds
    bool passed = false;
    uint32_t failures = 0;  // in a row
    Time first_failure{};
    Failure last;
  };

  void note_probe(const Exchange& exchange);
  // Whether the probe may turn out to be one of a pod that is starting or stopping.
  bool may_be_excused(const Exchange& exchange) const;
  bool is_ready(Held& held, Time now, std::optional<Time> upstream_failed_at) const;
  void release(Exchange&& exchange);
  static bool lies_behind(const Failure& query, const Exchange& exchange);
  void tie_to_upstream(Exchange& exchange) const;
  void tie_to_probes(Exchange& exchange);
  void tie_to_race_winner(Exchange& exchange) const;
  void excuse_probe(Exchange& exchange, Time now);

  Knowledge& knowledge_;
  IsAsking is_asking_;
  Output output_;
  Dependencies dependencies_{knowledge_.node};
  std::list<Held> held_;
  std::deque<Failure> failed_queries_;
  std::array<Flow, 1024> flows_{};
  size_t next_flow_ = 0;
  std::map<Endpoint, ProbeRecord> probes_;
};

}  // namespace dnstrace
