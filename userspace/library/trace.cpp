#include "dnstrace/trace.h"

#include <fmt/core.h>
#include <poll.h>

#include <atomic>

#include "base/threads.h"
#include "model/names.h"
#include "output/json_printer.h"
#include "session/session.h"

namespace dnstrace {
namespace {

template <typename T>
T take(Result<T> result) {
  if (!result) throw TraceError(result.error().message);
  return std::move(*result);
}

Endpoint require_address(const std::optional<Endpoint>& address, std::string_view option,
                         std::string_view text) {
  if (!address) throw TraceError(fmt::format("{}: '{}' is not an address", option, text));
  return *address;
}

SessionSettings settings_from(const TraceOptions& options) {
  if (options.timeout <= 0s || options.slow <= 0s) throw TraceError("timeout and slow must be positive");
  if (holds(options.ports, 0)) throw TraceError("ports: 0 is not a port");
  SessionSettings settings{
      .capture = {.dns_ports = options.ports, .chosen_functions = options.hooks, .stacks = options.stack},
      .analysis = {options.timeout, options.slow, options.all, options.hops},
      .selection = {.pod_globs = options.pods,
                    .pod_namespaces = options.namespaces,
                    .name_globs = options.names},
      .recording = {options.write},
      .node_netns = options.node_netns,
      .host_root = options.host_root};
  for (const std::string& probe : options.probes)
    settings.analysis.probe_targets.push_back(require_address(Endpoint::parse(probe), "probes", probe));
  if (!options.metrics.empty())
    settings.metrics =
        require_address(MetricsServer::parse_address(options.metrics), "metrics", options.metrics);
  take(settings.complete());
  return settings;
}

TracedExchange::End end_of(const Party& party) {
  const Address& address = party.endpoint.address;
  return {address.is_unspecified() ? "" : address.to_string(), party.endpoint.port, party.pod, party.service};
}

TracedExchange public_form_of(const Exchange& exchange, JsonPrinter& printer) {
  const Finding finding = exchange.finding.value_or(Finding());
  return {exchange.id,
          std::chrono::system_clock::time_point(exchange.start + wall_clock_offset()),
          exchange.latency,
          std::string(name_of(exchange.kind)),
          std::string(name_of(exchange.outcome)),
          exchange.dns.question ? exchange.dns.question->name : "",
          end_of(exchange.client),
          end_of(exchange.target),
          end_of(exchange.backend),
          std::string(finding.cause),
          std::string(exchange.failed() ? name_of(finding.confidence) : ""),
          finding.explanation,
          finding.confirm,
          finding.fix,
          exchange.ignored,
          printer.exchange(exchange)};
}

}  // namespace

struct Trace::State {
  std::unique_ptr<Session> session;
  std::atomic<bool> stopping = false;
  TraceTotals totals;
  std::exception_ptr failure;
  std::thread thread;

  void run() {
    try {
      for (bool more = false; !stopping;) {
        pollfd wake{session->wake_fd(), POLLIN, 0};
        poll(&wake, 1, more ? 0 : Session::kPollMilliseconds);
        more = session->poll(monotonic_now());
      }
      const Status status = session->finish(std::nullopt);
      const Summary& summary = session->summary();
      totals = {summary.exchanges(), summary.failed, summary.lost_events, summary.blind_spots};
      take(status);
    } catch (...) {
      failure = std::current_exception();
    }
    session.reset();
  }
};

Trace::Trace(const TraceOptions& options, Receiver receiver) : state_(std::make_unique<State>()) {
  const SessionSettings settings = settings_from(options);
  State& state = *state_;
  state.session = take(Session::attach(settings));
  // An exception cannot pass through libbpf, which is below this call.
  const auto deliver =
      [&state, all = options.all, receiver = std::move(receiver),
       printer = JsonPrinter({settings.node_name, options.hops})](const Exchange& exchange) mutable {
        try {
          if (!state.failure && (all || exchange.failed())) receiver(public_form_of(exchange, printer));
        } catch (...) {
          state.failure = std::current_exception();
        }
      };
  take(state.session->go_live({deliver}));
  state.thread = background_thread([&state] { state.run(); });
}

Trace::~Trace() {
  state_->stopping = true;
  if (state_->thread.joinable()) state_->thread.join();
}

TraceTotals Trace::stop() {
  state_->stopping = true;
  if (state_->thread.joinable()) state_->thread.join();
  if (state_->failure) std::rethrow_exception(state_->failure);
  return state_->totals;
}

}  // namespace dnstrace
