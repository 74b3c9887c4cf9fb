// A running trace, with its filters, totals, recording and metrics.
#pragma once

#include "metrics/metrics.h"
#include "metrics/server.h"
#include "session/live_recording.h"

namespace dnstrace {

class Session {
 public:
  static constexpr int kPollMilliseconds = 50;

  // Each gets what the filters let through. Any may be empty.
  struct Listener {
    std::function<void(const Exchange&)> exchange;
    std::function<void(const NodeChange&)> change;
    std::function<void(const Recovery&)> recovery;
  };

  // The hooks are in place, and inert. `settings` must be complete.
  static Result<std::unique_ptr<Session>> attach(SessionSettings settings);
  Status go_live(Listener listener);

  // Call it every kPollMilliseconds, and at once if it returns true, which means that more is waiting.
  bool poll(Time now);
  // Settles what is open. The error is the recording's; the summary is whole all the same.
  Status finish(std::optional<int> command_status);

  bool has_pending_before(Time time) const { return correlator_.has_pending_before(time); }
  const Summary& summary() const { return summary_; }
  LiveNode& node() { return *node_; }
  const Tracer& tracer() const { return *attached_->tracer; }

 private:
  Session(SessionSettings settings, std::unique_ptr<LiveNode> node);

  void report(Exchange&& exchange);
  void publish_metrics(Time now);

  SessionSettings settings_;
  std::unique_ptr<LiveNode> node_;
  ConsultedState consulted_{*node_};
  Listener listener_;
  Correlator correlator_;
  std::unique_ptr<AttachedNode> attached_;
  std::unique_ptr<LiveRecording> recording_;
  std::unique_ptr<MetricsServer> server_;
  Metrics metrics_;
  Summary summary_;
  Time started_{};
  Time published_at_{};
};

}  // namespace dnstrace
