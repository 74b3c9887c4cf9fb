// Ties a failed exchange to the failures behind it. An exchange is held until those can be known.
#pragma once

#include <deque>
#include <list>

#include "analysis/diagnosis.h"
#include "analysis/forwarding.h"

namespace dnstrace {

class RelatedExchanges {
 public:
  using Output = std::function<void(Exchange&&)>;

  RelatedExchanges(Knowledge& knowledge, const Forwarding& forwarding, Output output)
      : knowledge_(knowledge), forwarding_(forwarding), output_(std::move(output)) {}

  // Any query over UDP may turn out to be the twin in a conntrack race.
  void note_datagram(const Journey& journey);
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
  struct Entry {
    RecordId id = 0;
    Time start{};
    Tuple asked;
    Tuple translated;
    uint16_t type = 0;
  };
  struct Held {
    Exchange exchange;
    Time since{};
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
  bool is_ready(const Held& held, Time now) const;
  void release(Exchange&& exchange);
  void tie_to_upstream(Exchange& exchange) const;
  void tie_to_probes(Exchange& exchange);
  void tie_to_twin(Exchange& exchange) const;
  void excuse_probe(Exchange& exchange, Time now);

  Knowledge& knowledge_;
  const Forwarding& forwarding_;
  Output output_;
  std::list<Held> held_;
  std::deque<Failure> failed_queries_;
  std::array<Entry, 1024> entries_{};
  size_t next_entry_ = 0;
  std::map<Endpoint, ProbeRecord> probes_;
};

}  // namespace dnstrace
