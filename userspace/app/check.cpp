// `dnstrace check`: runs the checks, and prints their results.
#include "api/command_settings.h"
#include "app/commands.h"
#include "app/results.h"
#include "app/stop_signals.h"

#include "output/check_text.h"
#include "output/json_printer.h"
#include "output/junit.h"
#include "output/live_output.h"

namespace dnstrace {
namespace {

// With the default timeout, the command then ends within ten seconds.
constexpr Duration kTimeBesidesWaiting = 6500ms;

std::string results_of(const CheckReport& report, const Options& options, int fd) {
  if (options.format == Options::Format::json)
    return JsonPrinter({report.node, options.given.hops}).check_report(report, options.given.all);
  const TextPrinter::Settings settings = text_settings(options.given, fd);
  return options.format == Options::Format::junit ? check_junit(report, settings)
                                                  : check_text(report, settings, options.given.all);
}

}  // namespace

ExitStatus print_check(const Options& options) {
  const auto both = settings_for_check(options.names, options.given);
  if (!both) return fail(both.error(), kBadUsage);
  const auto& [wanted, settings] = *both;
  const auto node = LiveNode::open(settings.node_netns, settings.host_root);
  if (!node) return fail(node.error(), kCannotTrace);
  const Time began = monotonic_now();
  StopSignals signals;
  CheckRun checks(wanted, settings, **node);
  if (const Status status = checks.prepare(); !status)
    return fail(status.error(), status.error().is_callers ? kBadUsage : kCannotTrace);
  auto output = open_output(options.given);
  if (!output) return fail(output.error(), kBadUsage);
  const auto report = checks.run([&] { return signals.take(); });
  if (!report) return fail(report.error(), kCannotTrace);

  // These go first, since the results' reader may take its time.
  if (Tracer* tracer = checks.tracer()) tracer->detach_tc();
  const std::string text = results_of(*report, options, output->get());
  Writer writer(std::move(*output));
  writer.write(text);
  wait_for_reader([&](Duration patience) { return writer.wait_until_written(patience); }, signals,
                  checks.was_interrupted());
  if (Tracer* tracer = checks.tracer())
    tracer->detach_by(began + kTimeBesidesWaiting + settings.verdicts.timeout);
  if (const Status status = status_of_writing(writer.error()); !status)
    return fail(status.error(), kBadUsage);
  if (report->count(CheckResult::Status::failed) > 0 || !report->summary.unmet_expectations().empty())
    return kFailuresFound;
  return report->inconclusive ? kInconclusive : kDone;
}

}  // namespace dnstrace
