// Sends test queries and probes under the tracer, and reports on each.
#include <fmt/core.h>

#include <atomic>
#include <thread>

#include "app/commands.h"
#include "app/results.h"
#include "app/stop_signals.h"
#include "base/lists.h"
#include "check/plan.h"
#include "check/verdicts.h"
#include "dataplane/data_plane.h"
#include "kernel/host.h"
#include "output/check_text.h"
#include "output/json_printer.h"
#include "output/junit.h"
#include "output/live_output.h"
#include "session/pod_filters.h"
#include "session/session.h"

namespace dnstrace {
namespace {

// A verdict on a server waits for the one on its upstream query, which began a moment later.
constexpr Duration kLastVerdicts = 1s;
// With the default timeout, the command then ends within ten seconds.
constexpr Duration kTimeBesidesWaiting = 6500ms;

class CheckRun {
 public:
  CheckRun(const Options& options, Settings settings, LiveNode& node)
      : options_(options), settings_(std::move(settings)), node_(node) {
    settings_.verdicts.all_exchanges = true;
  }

  ExitStatus run() {
    if (const Status status = plan(); !status) return fail(status.error(), kBadUsage);
    if (const Status status = open_clients(); !status) return fail(status.error(), kCannotTrace);
    CheckVerdicts verdicts(clients_, settings_.selection, knowledge_);
    // Here the filters choose who sends, and any pod's failure may lie behind that of a check.
    Settings unfiltered = settings_;
    unfiltered.selection = {};
    const auto attached = Session::attach(unfiltered, node_);
    if (!attached && attached.error().is_callers) return fail(attached.error(), kBadUsage);
    Session* const session = attached ? attached->get() : nullptr;
    report_.traced = session != nullptr;
    if (!report_.traced)
      report_.notes.push_back("the packets could not be traced, so every verdict is inferred: " +
                              attached.error().message);
    auto output = open_output(options_.given);
    if (!output) return fail(output.error(), kBadUsage);

    const Time started = monotonic_now();
    if (const Status status = send_and_watch(session, verdicts); !status)
      return fail(status.error(), kCannotTrace);
    if (interrupted_)
      report_.notes.emplace_back("it was interrupted, and the checks that had not ended are left out");

    verdicts.fill(report_);
    report_.end = monotonic_now();
    report_.summary.elapsed = report_.end - started;
    report_.data_path = detect_data_path(node_, report_.end);
    report_.data_path.push_back(counted(node_.pod_count(), "pod", "pods"));

    // These go first, since the results' reader may take its time.
    if (session != nullptr) session->tracer().detach_tc();
    const std::string text = text_for(output->get());
    Writer writer(std::move(*output));
    writer.write(text);
    wait_for_reader([&](Duration patience) { return writer.wait_until_written(patience); }, signals_,
                    interrupted_);
    if (session != nullptr)
      session->tracer().detach_by(began_ + kTimeBesidesWaiting + settings_.verdicts.timeout);
    if (const Status status = status_of_writing(writer.error()); !status)
      return fail(status.error(), kBadUsage);
    if (report_.count(CheckResult::Status::failed) > 0) return kFailuresFound;
    const bool asked = any_of(report_.results,
                              [](const CheckResult& each) { return each.check.role == Check::Role::server; });
    return interrupted_ || was_cut_ || !asked || report_.summary.lost_events > 0 ? kInconclusive : kDone;
  }

 private:
  Status plan() {
    const std::vector<LocalPod> pods = node_.pods().list();
    const bool wants_pods = settings_.verdicts.filters_by_pod;
    if (Status status = resolve_pod_filters(settings_.selection, names_of(pods), false); !status)
      return wants_pods && !may_enter_namespaces() ? Error{"finding pods needs root; run it with sudo"}
                                                   : status;
    if (!may_enter_namespaces())
      report_.notes.emplace_back("without root, pods and the node's rules cannot be seen");
    ClusterDns cluster = node_.cluster_dns();
    if (!settings_.verdicts.dns_services.empty()) cluster.addresses = settings_.verdicts.dns_services;
    const auto sources = choose_sources(options_.check, settings_.selection, cluster, node_, report_.notes);
    if (!sources) return sources.error();

    const Planner planner{options_.check,      cluster,       node_,
                          knowledge_.services, report_.notes, monotonic_now()};
    for (const Source& source : *sources) {
      for (Check& check : planner.queries_from(source)) checks_.push_back(std::move(check));
    }
    if (checks_.size() > CheckSettings::kMostChecks) {
      report_.notes.push_back(fmt::format("only the first {} of {} queries were sent",
                                          CheckSettings::kMostChecks, checks_.size()));
      checks_.resize(CheckSettings::kMostChecks);
      was_cut_ = true;
    }
    for (Check& probe : planner.probes_of(pods)) checks_.push_back(std::move(probe));

    static_assert(Planner::kMostProbes <= CaptureSettings::kMostProbeTargets);
    for (const Check& check : checks_) {
      const Endpoint& target = check.target.endpoint;
      if (check.role != Check::Role::probe) add_once(settings_.capture.dns_ports, target.port);
      if (check.role == Check::Role::probe && !holds(settings_.capture.dns_ports, target.port))
        settings_.capture.probe_targets.push_back(target);
    }
    return {};
  }

  Status open_clients() {
    for (const Check& check : checks_) {
      const auto netns = node_.open_netns(check.netns, monotonic_now());
      auto client = netns ? Client::open(check, *netns) : Error{"it has gone"};
      if (!client) {
        const std::string problem =
            fmt::format("cannot send from {}: {}", check.from, client.error().message);
        if (!check.sampled && check.role != Check::Role::probe && client.error().code != EAFNOSUPPORT)
          return Error{problem};
        add_once(report_.notes, problem);
        continue;
      }
      if (check.role == Check::Role::probe) settings_.verdicts.own_probes.push_back(client->port());
      clients_.push_back(std::move(*client));
    }
    return {};
  }

  // `session` is null if the packets cannot be traced.
  Status send_and_watch(Session* session, CheckVerdicts& verdicts) {
    const auto add = [&verdicts](const Exchange& exchange) { verdicts.add(exchange); };
    if (Status status = session != nullptr ? session->go_live({add}) : Status(); !status) return status;
    std::atomic<Time> ended = Time::max();
    // A thread of their own, since a verdict may take a second to read the rules.
    std::jthread sending([&](const std::stop_token& stop) {
      run_clients(clients_, settings_.verdicts.timeout, stop);
      ended = monotonic_now();
    });
    const auto is_sending = [&](Time now) { return ended.load() >= now; };
    const auto is_interrupted = [&] { return interrupted_ = signals_.take(); };
    if (session == nullptr) {
      while (!is_interrupted() && is_sending(monotonic_now()))
        std::this_thread::sleep_for(Session::kPollInterval);
      return {};
    }
    session->run_while([&](const Session::Round& round) {
      return !is_interrupted() && (is_sending(round.now) ||
                                   (!verdicts.has_all() &&
                                    round.now - ended.load() <= kLastVerdicts + settings_.verdicts.timeout));
    });
    sending = {};
    Status status = session->finish(std::nullopt);
    const Summary& traced = session->summary();
    report_.summary.lost_events = traced.lost_events;
    report_.summary.blind_spots = traced.blind_spots;
    report_.summary.advice = traced.advice;
    return status;
  }

  std::string text_for(int fd) const {
    if (options_.format == Options::Format::json)
      return JsonPrinter({report_.node, options_.given.hops}).check_report(report_, options_.given.all);
    const TextPrinter::Settings settings = text_settings(options_.given, fd);
    return options_.format == Options::Format::junit ? check_junit(report_, settings)
                                                     : check_text(report_, settings, options_.given.all);
  }

  Time began_ = monotonic_now();
  StopSignals signals_;
  const Options& options_;
  Settings settings_;
  LiveNode& node_;
  Knowledge knowledge_{settings_.verdicts, node_};
  CheckReport report_{settings_.node_name};
  std::vector<Check> checks_;
  std::vector<Client> clients_;
  bool was_cut_ = false;
  bool interrupted_ = false;
};

}  // namespace

ExitStatus run_check(const Options& options, const Settings& settings) {
  const auto node = LiveNode::open(settings.node_netns, settings.host_root);
  if (!node) return fail(node.error(), kCannotTrace);
  return CheckRun(options, settings, **node).run();
}

}  // namespace dnstrace
