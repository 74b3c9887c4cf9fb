#include "dnstrace/trace.h"

#include <poll.h>

#include <atomic>
#include <future>

#include "api/public_forms.h"
#include "base/threads.h"
#include "dataplane/data_plane.h"
#include "options/reader.h"
#include "output/live_output.h"
#include "session/session.h"

namespace dnstrace {

using enum TraceError::Kind;

struct Trace::State {
  bool all = false;
  Receiver receiver;
  Observer* observer = nullptr;
  PublicForms forms;
  std::optional<LiveOutput> output;
  std::unique_ptr<LiveNode> node;
  std::unique_ptr<Session> session;
  std::exception_ptr failure;
  Conclusion conclusion;

  std::atomic<bool> wanted = true;
  std::atomic<Time> asked_about = Time::min();
  std::atomic<Time> settled_before = Time::min();
  std::optional<int> command_status;  // set before `stopping`
  std::atomic<bool> stopping = false;
  std::promise<TraceTotals> promise;
  std::shared_future<TraceTotals> totals = promise.get_future();
  std::thread thread;

  void deliver(const Exchange& exchange) {
    if (!all && !exchange.failed()) return;
    if (output) output->print(exchange, !stopping && session->tracer().is_far_behind());
    // Programs that were written for receivers know only queries and probes.
    if (receiver && exchange.kind != Kind::connection) call([&] { receiver(forms.brief(exchange)); });
    if (observer != nullptr) call([&] { observer->on_exchange(forms.of(exchange)); });
  }

  void deliver(const NodeChange& change) {
    if (output) output->print(change);
    if (observer != nullptr) call([&] { observer->on_change(forms.of(change)); });
  }

  void deliver(const Incident& incident) {
    if (output) output->print(incident);
    if (observer != nullptr) call([&] { observer->on_incident(forms.of(incident)); });
  }

  void deliver(const Recovery& recovery) {
    if (output) output->print(recovery);
  }

  // An exception cannot pass through libbpf, which is below this call.
  void call(const std::function<void()>& programs_code) {
    try {
      if (!failure) programs_code();
    } catch (...) {
      failure = std::current_exception();
    }
  }

  bool keep_watching(const Session::Round& round) {
    const Time asked = asked_about;
    if (!round.is_behind && asked != Time::min() && asked <= round.now && !session->has_pending_before(asked))
      settled_before = asked;
    // The output is polled for errors alone, to notice a closed pipe while all is quiet.
    pollfd reader{output && wanted ? output->fd() : -1, 0, 0};
    poll(&reader, 1, 0);
    if (failure || reader.revents != 0 || (output && output->writer().error() != 0)) wanted = false;
    if (output) output->tick(round.now, session->summary());
    return !stopping;
  }

  TraceTotals conclude() {
    const Status recorded = session->finish(command_status);
    Summary summary = session->summary();
    if (output) output->conclude(summary);
    conclusion = forms.of(summary);
    if (failure) std::rethrow_exception(failure);
    take(recorded, cannot_write);
    return conclusion.totals;
  }

  void run() {
    try {
      session->run_while([this](const Session::Round& round) { return keep_watching(round); });
      promise.set_value(conclude());
    } catch (...) {
      promise.set_exception(std::current_exception());
    }
    wanted = false;
    session.reset();
    node.reset();
  }
};

Trace::Trace(const TraceOptions& options, Receiver receiver) {
  start({options}, std::move(receiver), nullptr);
}

Trace::Trace(const RunOptions& options, Observer* observer) {
  start(options, {}, observer);
}

void Trace::start(const RunOptions& options, Receiver receiver, Observer* observer) {
  const Settings settings = take(settings_from(options), bad_option);
  state_.reset(
      new State{options.all, std::move(receiver), observer, PublicForms({settings.node_name, options.hops})});
  State& state = *state_;
  state.node = take(LiveNode::open(settings.node_netns, settings.host_root), cannot_trace);
  state.session = take(Session::attach(settings, *state.node), cannot_trace);
  // Opened only now, so that a trace that cannot start leaves an earlier file as it was.
  if (!options.output.empty())
    state.output.emplace(options, settings.node_name, take(open_output(options), bad_option));
  const auto deliver = [&state](const auto& result) { state.deliver(result); };
  take(state.session->go_live({deliver, deliver, deliver, deliver}), bad_option);
  if (state.output) {
    state.output->announce(detect_data_path(*state.node, monotonic_now()), state.node->pod_count(),
                           state.session->tracer().blind_spots(), options.standby);
  }
  state.thread = background_thread([&state] { state.run(); });
}

Trace::~Trace() {
  state_->stopping = true;
  state_->thread.join();
}

bool Trace::is_wanted() const {
  return state_->wanted;
}

bool Trace::has_settled(std::chrono::steady_clock::time_point time) {
  state_->asked_about = time;
  return state_->settled_before.load() >= time || state_->totals.wait_for(0s) == std::future_status::ready;
}

TraceTotals Trace::stop(std::optional<int> command_status) {
  if (!state_->stopping) state_->command_status = command_status;
  state_->stopping = true;
  state_->totals.wait();
  // The program may exit next, and the writer's thread would end with it.
  if (state_->output) state_->output->writer().wait_until_written(1s);
  return state_->totals.get();
}

const Conclusion& Trace::conclusion() const {
  if (!state_->stopping) throw std::logic_error("conclusion() was called before stop()");
  return state_->conclusion;
}

bool Trace::flush(std::chrono::milliseconds patience) {
  if (!state_->output) return true;
  Writer& writer = state_->output->writer();
  const bool is_written = writer.wait_until_written(patience);
  take(status_of_writing(writer.error()), cannot_write);
  return is_written;
}

}  // namespace dnstrace
