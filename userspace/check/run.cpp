#include "check/run.h"

#include <fmt/core.h>

#include <atomic>
#include <thread>

#include "base/lists.h"
#include "check/plan.h"
#include "dataplane/data_plane.h"
#include "diagnose/evidence/resolver.h"
#include "kernel/host.h"
#include "session/pod_filters.h"

namespace dnstrace {
namespace {

// A verdict on a server waits for the one on its upstream query, which began a moment later.
constexpr Duration kLastVerdicts = 1s;

}  // namespace

CheckRun::CheckRun(CheckSettings wanted, Settings settings, LiveNode& node)
    : wanted_(std::move(wanted)), settings_(std::move(settings)), node_(node) {
  settings_.verdicts.all_exchanges = true;
}

Status CheckRun::prepare() {
  if (const Status status = plan(); !status) return Error{status.error().message, 0, true};
  if (Status status = open_clients(); !status) return status;
  // Here the filters choose who sends, and any pod's failure may lie behind that of a check.
  Settings unfiltered = settings_;
  unfiltered.selection = {};
  auto attached = Session::attach(unfiltered, node_);
  if (!attached && attached.error().is_callers) return attached.error();
  report_.traced = static_cast<bool>(attached);
  if (attached) {
    session_ = std::move(*attached);
  } else {
    report_.notes.push_back("the packets could not be traced, so every verdict is inferred: " +
                            attached.error().message);
  }
  return {};
}

Result<CheckReport> CheckRun::run(const std::function<bool()>& is_stopped) {
  CheckVerdicts verdicts(clients_, settings_.selection, knowledge_);
  const Time started = monotonic_now();
  if (const Status status = send_and_watch(verdicts, is_stopped); !status) return status.error();
  if (interrupted_)
    report_.notes.emplace_back("it was interrupted, and the checks that had not ended are left out");

  verdicts.fill(report_);
  report_.end = monotonic_now();
  report_.summary.elapsed = report_.end - started;
  report_.data_path = detect_data_path(node_, report_.end);
  report_.data_path.push_back(counted(node_.pod_count(), "pod", "pods"));
  const bool has_asked =
      any_of(report_.results, [](const CheckResult& each) { return each.check.role == Check::Role::server; });
  report_.inconclusive = interrupted_ || was_cut_ || !has_asked || report_.summary.lost_events > 0;
  advise_on_resolvers();
  return std::move(report_);
}

void CheckRun::advise_on_resolvers() {
  std::vector<std::string>& advice = report_.summary.advice;
  for (const auto& [check, exchange, addresses] : report_.results) {
    // The verdict on a name says it already.
    if (exchange.failed() && check.is_query()) {
      std::erase_if(advice, [&own = check](const std::string& words) {
        return contains(words, own.names.front()) || contains(words, " " + own.subject + ",");
      });
    }
    if (!check.bypassed_dns || report_.summary.causes.contains("wrong-nameserver")) continue;
    add_once(advice, fmt::format("{} does not ask the cluster's DNS at {}; if it needs Services' names, {}",
                                 check.pod, check.bypassed_dns->to_string(),
                                 dns_policy_fix(check.netns == node_.node_netns())));
  }
}

Status CheckRun::plan() {
  const std::vector<LocalPod> pods = node_.pods().list();
  const bool wants_pods = settings_.verdicts.filters_by_pod;
  if (Status status = resolve_pod_filters(settings_.selection, names_of(pods), false); !status)
    return wants_pods && !may_enter_namespaces() ? Error{"finding pods needs root; run it with sudo"}
                                                 : status;
  if (!may_enter_namespaces())
    report_.notes.emplace_back("without root, pods and the node's rules cannot be seen");
  ClusterDns cluster = node_.cluster_dns();
  if (!settings_.verdicts.dns_services.empty()) cluster.addresses = settings_.verdicts.dns_services;
  const auto sources = choose_sources(wanted_, settings_.selection, cluster, node_, report_.notes);
  if (!sources) return sources.error();

  const Planner planner{wanted_, cluster, node_, knowledge_.services, report_.notes, monotonic_now()};
  for (const Source& source : *sources) {
    for (Check& check : planner.queries_from(source)) checks_.push_back(std::move(check));
  }
  if (checks_.size() > CheckSettings::kMostChecks) {
    report_.notes.push_back(
        fmt::format("only the first {} of {} queries were sent", CheckSettings::kMostChecks, checks_.size()));
    checks_.resize(CheckSettings::kMostChecks);
    was_cut_ = true;
  }
  for (Check& probe : planner.probes_of(pods)) checks_.push_back(std::move(probe));

  for (Check& connection : api_connections_of(pods)) {
    settings_.verdicts.dns_pods.push_back(connection.netns);
    checks_.insert(checks_.begin(), std::move(connection));
  }

  static_assert(Planner::kMostProbes <= CaptureSettings::kMostProbeTargets);
  for (const Check& check : checks_) {
    const Endpoint& target = check.target.endpoint;
    if (check.is_query()) add_once(settings_.capture.dns_ports, target.port);
    if (check.role == Check::Role::probe && !holds(settings_.capture.dns_ports, target.port))
      settings_.capture.probe_targets.push_back(target);
  }
  return {};
}

Status CheckRun::open_clients() {
  for (const Check& check : checks_) {
    const auto netns = node_.open_netns(check.netns, monotonic_now());
    auto client = netns ? Client::open(check, *netns) : Error{"it has gone"};
    if (!client) {
      const std::string problem = fmt::format("cannot send from {}: {}", check.from, client.error().message);
      if (!check.sampled && check.is_query() && client.error().code != EAFNOSUPPORT) return Error{problem};
      add_once(report_.notes, problem);
      continue;
    }
    if (check.role == Check::Role::probe) settings_.verdicts.own_probes.push_back(client->port());
    clients_.push_back(std::move(*client));
  }
  return {};
}

Status CheckRun::send_and_watch(CheckVerdicts& verdicts, const std::function<bool()>& is_stopped) {
  Session* const session = session_.get();
  const auto add = [&verdicts](const Exchange& exchange) { verdicts.add(exchange); };
  if (Status status = session != nullptr ? session->go_live({add}) : Status(); !status) return status;
  std::atomic<Time> ended = Time::max();
  // A thread of their own, since a verdict may take a second to read the rules.
  std::jthread sending([&](const std::stop_token& stop) {
    run_clients(clients_, settings_.verdicts.timeout, stop);
    ended = monotonic_now();
  });
  const auto is_sending = [&](Time now) { return ended.load() >= now; };
  const auto is_interrupted = [&] { return interrupted_ = is_stopped(); };
  if (session == nullptr) {
    while (!is_interrupted() && is_sending(monotonic_now()))
      std::this_thread::sleep_for(Session::kPollInterval);
    return {};
  }
  session->run_while([&](const Session::Round& round) {
    return !is_interrupted() &&
           (is_sending(round.now) ||
            (!verdicts.has_all() && round.now - ended.load() <= kLastVerdicts + settings_.verdicts.timeout));
  });
  sending = {};
  Status status = session->finish(std::nullopt);
  const Summary& traced = session->summary();
  report_.summary.lost_events = traced.lost_events;
  report_.summary.blind_spots = traced.blind_spots;
  report_.summary.advice = traced.advice;
  return status;
}

}  // namespace dnstrace
