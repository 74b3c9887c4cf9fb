// A running trace, with its filters, totals, recording and metrics. `trace`, `check` and the library all run
// one.
#pragma once

#include "metrics/metrics.h"
#include "metrics/server.h"
#include "relate/incidents.h"
#include "session/live_recording.h"
#include "session/wakefulness.h"

namespace dnstrace {

class Session {
 public:
  static constexpr Duration kPollInterval = 50ms;
  static constexpr Duration kQuietPollInterval = 100ms;
  static constexpr Duration kStandbyPollInterval = 250ms;

  // One pass over the events that were waiting.
  struct Round {
    Time now{};              // when it began
    bool is_behind = false;  // it left some for the next
  };

  // Each gets what the filters let through. Any may be empty.
  struct Listener {
    std::function<void(const Exchange&)> exchange;  // and each connection that failed
    std::function<void(const NodeChange&)> change;
    std::function<void(const Recovery&)> recovery;
    std::function<void(const Incident&)> incident;  // as it opens, and as it ends
  };

  // The hooks are in place, and inert. `node` must outlive the session.
  static Result<std::unique_ptr<Session>> attach(Settings settings, LiveNode& node);
  Status go_live(Listener listener);

  // The run loop. It passes events on in rounds, and asks after each whether to go on.
  void run_while(const std::function<bool(const Round&)>& is_wanted);
  // Settles what is open. The error is the recording's; the summary is whole all the same.
  Status finish(std::optional<int> command_status);

  bool has_pending_before(Time time) const {
    return pipeline_.has_pending_before(time) || tracer().has_pending_before(time);
  }
  // It has no incidents until finish().
  const Summary& summary() const { return summary_; }
  const Incidents& incidents() const { return incidents_; }

  Tracer& tracer() const { return *attached_->tracer; }

 private:
  Session(Settings settings, LiveNode& node);
  bool poll(Time now);
  bool is_quiet() const { return !recording_ && !pipeline_.has_pending_before(Time::max()); }

  std::function<void(EncryptedDrops&&)> encrypted_drop_recorder();
  void report(Exchange&& exchange);
  void report(const CountedAnswers& answers);
  void record_held(const Exchange& failure);
  void note_failure(const Exchange& failure);
  void note_trouble(std::string_view what);
  void wake_or_sleep(Time now);
  void report_incidents(bool last_call);
  void publish_metrics(Time now);

  Settings settings_;

  ConsultedState consulted_;
  Listener listener_;
  Pipeline pipeline_;
  std::unique_ptr<AttachedNode> attached_;
  std::unique_ptr<LiveRecording> recording_;
  std::unique_ptr<MetricsServer> server_;
  Incidents incidents_{settings_.verdicts.timeout};
  Wakefulness wakefulness_{settings_.awake_for};
  bool is_awake_ = !settings_.capture.standby;  // as it was last reported
  std::string woken_by_;
  Metrics metrics_;
  Summary summary_;
  Time started_{};
  Time published_at_{};
};

}  // namespace dnstrace
