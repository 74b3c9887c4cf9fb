#include "session/session.h"

#include <fmt/core.h>
#include <unistd.h>

#include <thread>

#include <cerrno>

#include "base/log.h"
#include "kernel/host.h"
#include "session/pod_filters.h"

namespace dnstrace {
namespace {

constexpr Duration kMetricsInterval = 500ms;

Error callers_error(const std::string& prefix, const Error& error) {
  return {prefix + error.message, error.code, true};
}

}  // namespace

Session::Session(Settings settings, LiveNode& node)
    : settings_(std::move(settings)),
      consulted_(node),
      pipeline_(settings_.verdicts,
                settings_.recording.path.empty() ? static_cast<NodeState&>(node) : consulted_,
                {[this](Exchange&& exchange) { report(std::move(exchange)); },
                 [this](const NodeChange& change) {
                   incidents_.add(change);
                   if (recording_) recording_->add(change);
                   if (listener_.change) listener_.change(change);
                 },
                 [this](const Recovery& recovery) {
                   if (recording_ && settings_.selection.includes(recovery.failure))
                     recording_->add(recovery);
                   if (listener_.recovery && settings_.selection.includes(recovery))
                     listener_.recovery(recovery);
                 },
                 encrypted_drop_recorder(),
                 [this](NetnsId netns, bool serves) { tracer().follow_handshakes(netns, serves); },
                 [this](const Exchange& failure) { note_failure(failure); },
                 [this](const Exchange& failure) { record_held(failure); },
                 [this](const CountedAnswers& answers) { report(answers); },
                 [this](const Exchange& failure) { return incidents_.answers_since(failure); }}) {
  summary_.expect(settings_.selection.expected);
}

// Only another node's recording can show what they held.
std::function<void(EncryptedDrops&&)> Session::encrypted_drop_recorder() {
  if (settings_.recording.path.empty()) return nullptr;
  return [this](EncryptedDrops&& drops) {
    if (recording_) recording_->add(drops);
  };
}

Result<std::unique_ptr<Session>> Session::attach(Settings settings, LiveNode& node) {
  // The file itself is made last, so that a trace that cannot start leaves an earlier one as it was.
  if (const std::string& path = settings.recording.path;
      !settings.recording.is_history && contains(path, "/") &&
      access(path.substr(0, path.rfind('/') + 1).c_str(), X_OK) != 0)
    return callers_error("--write: ", system_error(path, errno));
  // Without root no pod can be found, and that is the better complaint.
  if (settings.verdicts.filters_by_pod && may_load_tracing_programs()) {
    std::vector<std::string> pods = names_of(node.pods().list());
    for (const std::string& glob : settings.selection.pod_globs) {
      const auto listed =
          settings.verdicts.cluster_names->pods_matching(with_namespace(glob, settings.selection));
      if (!listed.empty()) pods.push_back(listed.front());
    }
    const Status status = resolve_pod_filters(settings.selection, pods, true);
    if (!status) return callers_error("", status.error());
  }
  std::unique_ptr<Session> session(new Session(std::move(settings), node));
  if (const std::optional<Endpoint>& address = session->settings_.metrics) {
    auto server = MetricsServer::start(*address);
    if (!server) return callers_error("--metrics: ", server.error());
    session->server_ = std::move(*server);
  }
  auto attached = AttachedNode::start(session->settings_, node);
  if (!attached) return attached.error();
  session->attached_ = std::make_unique<AttachedNode>(std::move(*attached));
  return session;
}

Status Session::go_live(Listener listener) {
  listener_ = std::move(listener);
  attached_->go_live(pipeline_);
  started_ = monotonic_now();
  for (const NetnsId netns : settings_.verdicts.dns_pods) pipeline_.add_dns_pod(netns, started_);
  publish_metrics(started_);
  if (settings_.recording.path.empty()) return {};
  auto recording = LiveRecording::start(settings_, *attached_, consulted_);
  if (!recording) return callers_error(settings_.recording.option() + ": ", recording.error());
  recording_ = std::move(*recording);
  return {};
}

void Session::report(Exchange&& exchange) {
  const bool is_connection = exchange.kind == Kind::connection;
  const bool ends_incident = exchange.is_answered() && incidents_.add_answer(Request::of(exchange));
  const bool is_included = settings_.selection.includes(exchange);
  // The recording's header has --ignore, since joining nodes may change the cause.
  if (recording_ && is_included && (!is_connection || exchange.failed() || ends_incident))
    recording_->add(exchange, ends_incident);
  if (exchange.failed()) {
    exchange.ignored |= is_ignored(exchange, settings_.selection.ignored);
    incidents_.add_failure(exchange, is_included && !is_connection);
  }
  if (!is_included || (is_connection && !exchange.failed())) return;
  summary_.add(exchange);
  if (server_ && !is_connection) metrics_.add(exchange);
  if (listener_.exchange) listener_.exchange(exchange);
}

void Session::report(const CountedAnswers& answers) {
  summary_.add(answers.totals);
  if (recording_) recording_->add(answers.totals);
  if (server_) metrics_.add(answers);
}

// The tracer may be killed before the retry.
void Session::record_held(const Exchange& failure) {
  if (recording_ && failure.kind != Kind::connection && settings_.selection.includes(failure))
    recording_->add_provisional(failure);
}

void Session::note_failure(const Exchange& failure) {
  if (failure.ignored || !settings_.selection.includes(failure)) return;
  note_trouble(failure.outcome == Outcome::dropped    ? "a drop"
               : failure.outcome == Outcome::not_sent ? "a failed send"
                                                      : "a failure");
}

void Session::note_trouble(std::string_view what) {
  if (!settings_.capture.standby) return;
  const Time now = monotonic_now();
  if (!wakefulness_.wants_awake(now)) woken_by_ = what;
  wakefulness_.note_trouble(now);
}

void Session::wake_or_sleep(Time now) {
  const bool has_just_woken = !is_awake_ && tracer().state() == Tracer::State::awake;
  if (tracer().is_waking() || has_just_woken) wakefulness_.note_waking(monotonic_now());
  if (pipeline_.has_overdue(pipeline_.now() - settings_.capture.overdue)) note_trouble("an overdue answer");
  tracer().want_awake(wakefulness_.wants_awake(now));
  // An incident ends with answers, which the kernel would keep to itself.
  tracer().want_samples(incidents_.has_open());
  // The path is out of sight from when the first of its hooks goes.
  if (is_awake_ == (tracer().state() == Tracer::State::awake)) return;
  is_awake_ = !is_awake_;
  const Time time = monotonic_now();
  pipeline_.on_change(
      {.time = time,
       .earliest = time,
       .object = kStandbyObject,
       .action = is_awake_ ? "awake" : "standing-by",
       .detail = is_awake_ ? woken_by_ : format_duration(wakefulness_.stay()) + " without a failure"});
}

void Session::report_incidents(bool last_call) {
  for (const Incident& incident : incidents_.take_news(pipeline_.reported_until(), last_call)) {
    metrics_.add(incident);
    if (listener_.incident) listener_.incident(incident);
  }
}

void Session::publish_metrics(Time now) {
  if (!server_ || now - published_at_ < kMetricsInterval) return;
  published_at_ = now;
  server_->publish(metrics_.page({pipeline_.lost_events(), recording_ ? recording_->unrecorded() : 0,
                                  tracer().blind_spots().size(), !is_awake_}));
}

bool Session::poll(Time now) {
  const bool more = attached_->poll(now, is_quiet());
  if (settings_.capture.standby) wake_or_sleep(now);
  summary_.elapsed = now - started_;
  summary_.lost_events = pipeline_.lost_events();
  report_incidents(false);
  if (recording_) recording_->tick(pipeline_.now());
  publish_metrics(now);
  return more;
}

void Session::run_while(const std::function<bool(const Round&)>& is_wanted) {
  Round round;
  do {
    if (!round.is_behind && !tracer().is_changing())
      std::this_thread::sleep_for(!is_awake_   ? kStandbyPollInterval
                                  : is_quiet() ? kQuietPollInterval
                                               : kPollInterval);
    round.now = monotonic_now();
    round.is_behind = poll(round.now);
  } while (is_wanted(round));
}

Status Session::finish(std::optional<int> command_status) {
  const Time now = attached_->drain();
  if (recording_) recording_->add_open(now);
  attached_->finish(now, summary_);
  summary_.elapsed = now - started_;
  summary_.command_status = command_status;
  const Status status = recording_ ? recording_->finish(summary_, now) : Status();
  if (const uint64_t count = recording_ ? recording_->unrecorded() : 0; count > 0)
    log::warn(fmt::format("the recording lacks {} that the disk was too slow or too full for",
                          counted(count, "exchange", "exchanges")));
  report_incidents(true);
  incidents_.fill(summary_);
  return status ? status : callers_error("the recording is not whole: ", status.error());
}

}  // namespace dnstrace
