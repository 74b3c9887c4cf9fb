// Sends test queries and probes under the tracer, and reports on each.
#pragma once

#include "check/verdicts.h"
#include "session/session.h"

namespace dnstrace {

class CheckRun {
 public:
  // A whole check then fits in ten seconds.
  static constexpr Duration kUsualTimeout = 2s;

  // `node` must outlive it.
  CheckRun(CheckSettings wanted, Settings settings, LiveNode& node);

  // Plans the checks, opens their sockets and attaches the hooks, if it can. It sends nothing.
  Status prepare();
  // Call it once. It ends early if `is_stopped` says so.
  Result<CheckReport> run(const std::function<bool()>& is_stopped);
  bool was_interrupted() const { return interrupted_; }
  // Null if the packets cannot be traced.
  Tracer* tracer() const { return session_ ? &session_->tracer() : nullptr; }

 private:
  Status plan();
  Status open_clients();
  Status send_and_watch(CheckVerdicts& verdicts, const std::function<bool()>& is_stopped);
  void advise_on_resolvers();

  CheckSettings wanted_;
  Settings settings_;
  LiveNode& node_;
  Knowledge knowledge_{settings_.verdicts, node_};
  CheckReport report_{settings_.node_name};
  std::vector<Check> checks_;
  std::vector<Client> clients_;
  std::unique_ptr<Session> session_;
  bool was_cut_ = false;
  bool interrupted_ = false;
};

}  // namespace dnstrace
