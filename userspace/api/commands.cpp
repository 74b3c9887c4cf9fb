// `check` and `report`, for programs.
#include "api/command_settings.h"
#include "api/public_forms.h"
#include "model/names.h"
#include "recording/history_folder.h"

namespace dnstrace {

CheckConclusion run_check(const CheckOptions& options) {
  using enum TraceError::Kind;
  auto [wanted, settings] = take(settings_for_check(options.ask_for, options), bad_option);
  const auto node = take(LiveNode::open(settings.node_netns, settings.host_root), cannot_trace);
  CheckRun checks(std::move(wanted), std::move(settings), *node);
  take(checks.prepare(), cannot_trace);
  const CheckReport report = take(checks.run([] { return false; }), cannot_trace);

  PublicForms forms({report.node, options.hops});
  CheckConclusion conclusion{forms.of(report.summary), {}, report.traced, report.notes};
  conclusion.totals.inconclusive = report.inconclusive;
  for (const CheckResult& result : report.results) {
    conclusion.checks.push_back({std::string(name_of(result.status())), result.check.from,
                                 std::string(name_of(result.check.role)), result.check.subject,
                                 forms.of(result.exchange)});
  }
  return conclusion;
}

Conclusion read_recordings(const std::vector<std::string>& paths, const ReportOptions& options,
                           Observer* observer) {
  constexpr auto kBadInput = TraceError::Kind::bad_option;
  if (paths.empty()) throw TraceError(kBadInput, "no recording was named");
  std::vector<recording::Input> inputs;
  for (const std::string& path : take(recording::files_at(paths), kBadInput))
    inputs.push_back(take(recording::Input::open(path), kBadInput));
  const Gathered gathered = take(gather_runs(inputs), kBadInput);
  const ReplaySettings settings = take(settings_for_report(options, gathered.runs), kBadInput);

  PublicForms forms({gathered.runs.front().name, options.hops, [] { return Duration(); }});
  // The reader would take the observer's exception for damage in the file.
  std::exception_ptr thrown;
  const auto tell = [&](auto method, const auto& result) {
    try {
      if (observer != nullptr && !thrown) (observer->*method)(forms.of(result));
    } catch (...) {
      thrown = std::current_exception();
    }
  };
  const Replay::Output output{[&](const Exchange& exchange) { tell(&Observer::on_exchange, exchange); },
                              [&](const NodeChange& change) { tell(&Observer::on_change, change); },
                              [](const Recovery&) {},
                              [](const StateListing&) {},
                              [](Time) {},
                              [&](const Incident& incident) { tell(&Observer::on_incident, incident); }};
  Replay replay(gathered.runs, settings, output);
  while (!thrown && replay.step()) continue;
  if (thrown) std::rethrow_exception(thrown);
  for (const std::vector<Error>* errors : {&gathered.unread, &replay.errors()}) {
    if (!errors->empty()) throw TraceError(kBadInput, errors->front().message);
  }
  return forms.of(replay.summary());
}

}  // namespace dnstrace
