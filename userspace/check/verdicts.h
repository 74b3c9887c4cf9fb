// Pairs each check with what the tracer made of it.
#pragma once

#include <deque>

#include "check/client.h"
#include "model/selection.h"

namespace dnstrace {

class CheckVerdicts {
 public:
  // The clients may be running meanwhile. All must outlive it.
  CheckVerdicts(const std::vector<Client>& clients, const Selection& selection, Knowledge& knowledge)
      : clients_(clients), selection_(selection), knowledge_(knowledge), traced_(clients.size()) {}

  void add(const Exchange& exchange);
  // These two are for when the clients have stopped.
  bool has_all() const;
  void fill(CheckReport& report);

 private:
  const Exchange* exchange_of(size_t client) const;
  Exchange conclude(size_t client);
  const Exchange* other_failure(RecordId id) const;
  void add_results(CheckReport& report);
  void add_related(CheckReport& report) const;
  void note_cut_off_servers(CheckReport& report) const;

  const std::vector<Client>& clients_;
  const Selection& selection_;
  Knowledge& knowledge_;
  std::vector<std::vector<Exchange>> traced_;  // by client
  std::deque<Exchange> other_failures_;
  RecordId last_id_ = 0;
};

}  // namespace dnstrace
