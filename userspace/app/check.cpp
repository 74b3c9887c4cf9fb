// Sends test queries and probes under the tracer, and reports on each.
#include <fmt/core.h>
#include <poll.h>

#include <atomic>
#include <thread>

#include "analysis/data_path.h"
#include "app/commands.h"
#include "app/results.h"
#include "app/stop_signals.h"
#include "base/lists.h"
#include "check/plan.h"
#include "check/verdicts.h"
#include "kernel/host.h"
#include "library/live_output.h"
#include "output/check_text.h"
#include "output/json_printer.h"
#include "output/junit.h"
#include "session/attached_node.h"
#include "session/pod_filters.h"

namespace dnstrace {
namespace {

constexpr int kPollMilliseconds = 20;
// A verdict on a server waits for the one on its upstream query, which began a moment later.
constexpr Duration kLastVerdicts = 1s;
// With the usual timeout, the command then ends within ten seconds.
constexpr Duration kTimeBesidesWaiting = 6500ms;

class CheckRun {
 public:
  CheckRun(Options options, LiveNode& node) : options_(std::move(options)), node_(node) {}

  ExitStatus run() {
    if (const Status status = plan(); !status) return fail(status.error(), kBadUsage);
    auto attached = AttachedNode::start(options_, node_);
    if (!attached && attached.error().is_callers) return fail(attached.error(), kBadUsage);
    report_.traced = static_cast<bool>(attached);
    if (!attached)
      report_.notes.push_back("the packets could not be traced, so every verdict is inferred: " +
                              attached.error().message);
    if (const Status status = open_clients(); !status) return fail(status.error(), kCannotTrace);
    auto output = open_output(options_.given);
    if (!output) return fail(output.error(), kBadUsage);

    CheckVerdicts verdicts(clients_, options_.selection, knowledge_);
    Correlator correlator(options_.analysis, node_,
                          {[&](Exchange&& exchange) { verdicts.add(std::move(exchange)); },
                           [](const NodeChange&) {}, [](const Recovery&) {}});
    if (attached) attached->go_live(correlator);
    const Time started = monotonic_now();
    const bool interrupted = !send_and_watch(attached ? &*attached : nullptr, verdicts);
    if (interrupted)
      report_.notes.emplace_back("it was interrupted, and the checks that had not ended are left out");
    if (attached) attached->finish(attached->drain(), report_.summary);
    verdicts.fill(report_);
    report_.end = monotonic_now();
    report_.summary.elapsed = report_.end - started;
    report_.data_path = detect_data_path(node_, report_.end);
    report_.data_path.push_back(counted(node_.pod_count(), "pod", "pods"));

    // These go first, since the results' reader may take its time.
    if (attached) attached->tracer->detach_tc();
    const std::string text = text_for(output->get());
    Writer writer(std::move(*output));
    writer.write(text);
    wait_for_reader([&](Duration patience) { return writer.wait_until_written(patience); }, signals_,
                    interrupted);
    if (attached) attached->tracer->detach_by(began_ + kTimeBesidesWaiting + options_.analysis.timeout);
    if (const Status status = status_of_writing(writer.error()); !status)
      return fail(status.error(), kBadUsage);
    if (report_.count(CheckResult::Status::failed) > 0) return kFailuresFound;
    const bool asked = any_of(report_.results,
                              [](const CheckResult& each) { return each.check.role == Check::Role::server; });
    return interrupted || was_cut_ || !asked || report_.summary.lost_events > 0 ? kInconclusive : kDone;
  }

 private:
  Status plan() {
    const std::vector<LocalPod> pods = node_.pods().list();
    const bool wants_pods = options_.analysis.filters_by_pod;
    if (Status status = resolve_pod_filters(options_.selection, names_of(pods), false); !status)
      return wants_pods && !may_enter_namespaces() ? Error{"finding pods needs root; run it with sudo"}
                                                   : status;
    if (!may_enter_namespaces())
      report_.notes.emplace_back("without root, pods and the node's rules cannot be seen");
    ClusterDns cluster = node_.cluster_dns();
    if (!options_.analysis.dns_services.empty()) cluster.addresses = options_.analysis.dns_services;
    const auto sources = choose_sources(options_.check, options_.selection, cluster, node_, report_.notes);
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
      if (check.role != Check::Role::probe) add_once(options_.capture.dns_ports, target.port);
      if (check.role == Check::Role::probe && !holds(options_.capture.dns_ports, target.port))
        options_.capture.probe_targets.push_back(target);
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
      if (check.role == Check::Role::probe) options_.analysis.own_probes.push_back(client->port());
      clients_.push_back(std::move(*client));
    }
    return {};
  }

  // Returns false if a signal cut it short.
  bool send_and_watch(AttachedNode* attached, const CheckVerdicts& verdicts) {
    std::atomic<Time> ended = Time::max();
    // A thread of their own, since a verdict may take a second to read the rules.
    const std::jthread sending([&](const std::stop_token& stop) {
      run_clients(clients_, options_.analysis.timeout, stop);
      ended = monotonic_now();
    });
    while (!signals_.take()) {
      pollfd signal{signals_.fd(), POLLIN, 0};
      poll(&signal, 1, kPollMilliseconds);
      const Time now = monotonic_now();
      const bool has_ended = ended.load() < now;
      if (attached != nullptr) attached->poll(now);
      if (!has_ended) continue;
      if (attached == nullptr || verdicts.has_all() ||
          now - ended.load() > kLastVerdicts + options_.analysis.timeout)
        return true;
    }
    return false;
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
  Options options_;
  LiveNode& node_;
  Knowledge knowledge_{options_.analysis, node_};
  CheckReport report_{options_.node_name};
  std::vector<Check> checks_;
  std::vector<Client> clients_;
  bool was_cut_ = false;
};

}  // namespace

ExitStatus run_check(const Options& options) {
  const auto node = LiveNode::open(options.node_netns, options.host_root);
  if (!node) return fail(node.error(), kCannotTrace);
  return CheckRun(options, **node).run();
}

}  // namespace dnstrace
