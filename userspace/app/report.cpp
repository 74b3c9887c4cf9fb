// Reads recordings. It needs no root, and loads no BPF.
#include <unistd.h>

#include <utility>

#include "api/command_settings.h"
#include "api/public_forms.h"
#include "app/commands.h"
#include "app/results.h"
#include "model/pod.h"
#include "output/html/html_printer.h"
#include "output/json_printer.h"
#include "output/junit.h"
#include "output/live_output.h"
#include "output/pcapng_printer.h"
#include "recording/history_folder.h"
#include "replay/replay.h"
#include "session/pod_filters.h"

namespace dnstrace {
namespace {

using recording::Input;

constexpr size_t kBufferSize = 64 << 10;
// Text is held back, so that the incidents can go ahead of it. A longer report has them only at its end.
constexpr size_t kMostHeldBack = 4 << 20;

Result<std::vector<Input>> open_inputs(const Options& options) {
  std::vector<Input> inputs;
  const auto paths = recording::files_at(options.recordings);
  if (!paths) return paths.error();
  for (const std::string& path : *paths) {
    const bool is_split = path == "-" && !options.sizes_in_input.empty();
    for (const uint64_t size : is_split ? options.sizes_in_input : std::vector<uint64_t>{UINT64_MAX}) {
      const std::string name = is_split ? "recording " + std::to_string(inputs.size() + 1) : "standard input";
      auto input = path == "-" ? Input::copy_of(STDIN_FILENO, name, size) : Input::open(path);
      if (!input) return input.error();
      inputs.push_back(std::move(*input));
    }
    if (!is_split) continue;
    auto rest = Input::copy_of(STDIN_FILENO, "the input after the last --part");
    if (!rest) return rest.error();
    if (!rest->is_empty()) inputs.push_back(std::move(*rest));
  }
  return inputs;
}

std::unique_ptr<Printer> make_printer(const Options& options, const std::vector<Run>& runs, int fd) {
  std::vector<std::string> names;
  for (const Run& run : runs) add_once(names, run.name);
  const auto no_offset = [] { return Duration(); };
  const TextPrinter::Settings terminal =
      options.format == Options::Format::text ? text_settings(options.given, fd) : TextPrinter::Settings();
  const TextPrinter::Settings text{.colour = terminal.colour,
                                   .all_hops = options.given.hops,
                                   .names_nodes = names.size() > 1,
                                   .wall_offset = no_offset,
                                   .width = terminal.width,
                                   .dates = true};
  switch (options.format) {
    case Options::Format::json:
      return std::make_unique<JsonPrinter>(
          JsonPrinter::Settings{join(names, ","), options.given.hops, no_offset, options.fold});
    case Options::Format::junit:
      return std::make_unique<JunitPrinter>(join(names, ","), text);
    case Options::Format::html:
      return std::make_unique<HtmlPrinter>(join(names, ", "));
    case Options::Format::pcapng:
      return std::make_unique<PcapngPrinter>();
    case Options::Format::text:
      break;
  }
  return std::make_unique<TextPrinter>(text);
}

std::string banner_of(const std::vector<Run>& runs) {
  std::vector<std::string> lines;
  for (const Run& run : runs) {
    const recording::Header& header = run.header;
    add_once(lines, printable("Recorded on " + run.name + " (" + join(header.data_path, ", ") + ", Linux " +
                              header.kernel + (header.failures_only ? ", failures only)." : ").")) +
                        '\n');
  }
  return join(lines, "");
}

// Logs what the results lack. The error is a --pod that no recording has.
Status explain_gaps(const Options& options, const ReplaySettings& settings, Replay& replay) {
  const Selection& selection = settings.selection;
  const Summary& summary = replay.summary();
  for (const std::string& warning : replay.warnings()) log::warn(warning);
  // The other formats say so themselves.
  if (options.format == Options::Format::pcapng) {
    if (summary.lost_events > 0)
      log::warn(counted(summary.lost_events, "event was", "events were") + " lost");
    for (const std::string& spot : summary.not_seen()) log::info("not seen: " + spot);
    if (summary.command_status.value_or(0) != 0)
      log::warn("the command ended with status " + std::to_string(summary.command_status.value_or(0)));
  }
  for (const IgnoredCause& ignored : selection.ignored) {
    const auto is_in_it = [&](const std::string& pod) {
      return namespace_of_pod(pod) == ignored.pod_namespace;
    };
    const bool is_expected = any_of(selection.expected, [&](const IgnoredCause& each) {
      return each.to_string() == ignored.to_string();
    });
    if (!ignored.pod_namespace.empty() && !any_of(replay.pods(), is_in_it))
      log::warn(std::string(is_expected ? "--expect" : "--ignore") +
                ": no recorded pod is in a namespace named " + ignored.pod_namespace);
  }
  if (summary.exchanges() > 0 || !replay.errors().empty()) return {};
  Selection typed = selection;
  // Other nodes' pods are known only from the file.
  Status status = settings.cluster_names
                      ? Status()
                      : resolve_pod_filters(typed, {replay.pods().begin(), replay.pods().end()}, false);
  if (status && typed.has_filters()) log::warn("no recorded exchange fits the filters");
  return status;
}

ExitStatus play(const Options& options, const ReplaySettings& settings, const Gathered& gathered, int fd) {
  const std::vector<Run>& runs = gathered.runs;
  const std::unique_ptr<Printer> printer = make_printer(options, runs, fd);
  const bool is_text = options.format == Options::Format::text;
  std::string text = is_text ? banner_of(runs) : "";
  std::optional<size_t> lead_at = is_text ? std::optional(text.size()) : std::nullopt;
  bool is_written = true;
  const auto print = [&](const std::string& more) {
    text += more;
    if (text.size() < (lead_at ? kMostHeldBack : kBufferSize)) return;
    lead_at.reset();
    is_written = is_written && write_results(fd, std::exchange(text, {}));
  };
  const Replay::Output output{[&](const Exchange& exchange) { print(printer->exchange(exchange)); },
                              [&](const NodeChange& change) { print(printer->change(change)); },
                              [&](const Recovery& recovery) { print(printer->recovery(recovery)); },
                              [&](const StateListing& listing) {
                                if (options.state || options.format == Options::Format::html)
                                  print(printer->state(listing));
                              },
                              [&](Time now) { print(printer->tick(now, {})); },
                              [&](const Incident& incident) { print(printer->incident(incident)); },
                              [&](Time time, uint64_t count) { printer->count_answers(time, count); }};
  Replay replay(runs, settings, output);
  while (is_written && replay.step()) continue;
  if (!is_written) return kBadUsage;

  if (const Status status = explain_gaps(options, settings, replay); !status)
    return fail(status.error(), kBadUsage);
  Summary summary = replay.summary();
  summary.is_partial |= !gathered.unread.empty() || !options.missing_nodes.empty();
  for (const std::string& node : options.missing_nodes)
    summary.blind_spots.push_back("node " + node + ": its recording could not be had");
  for (const Error& error : gathered.unread)
    summary.blind_spots.push_back("one of the files: " + error.message);
  if (lead_at) text.insert(*lead_at, printer->lead(summary));
  if (!write_results(fd, text + printer->summary(summary, replay.end()))) return kBadUsage;
  for (const Error& error : gathered.unread)
    log::error(error.message + "; the results are of the other files");
  for (const Error& error : replay.errors())
    log::error(error.message + "; the results have what came before");
  if (!gathered.unread.empty() || !replay.errors().empty()) return kBadUsage;
  // That the command failed is no failure of the report.
  return exit_status_of({public_totals(summary), {}, summary.unmet_expectations()},
                        options.fail ? summary.command_status : std::nullopt, options.fail);
}

}  // namespace

ExitStatus print_report(const Options& options) {
  if (options.given.cluster_file == "-" && holds(options.recordings, "-"))
    return fail({"standard input cannot hold both a recording and the cluster file"}, kBadUsage);
  const auto inputs = open_inputs(options);
  if (!inputs) return fail(inputs.error(), kBadUsage);
  const auto gathered = gather_runs(*inputs);
  if (!gathered) return fail(gathered.error(), kBadUsage);
  for (const std::string& warning : gathered->warnings) log::warn(warning);
  auto settings = settings_for_report(options.given, gathered->runs);
  if (!settings) return fail(settings.error(), kBadUsage);
  settings->frames = options.format == Options::Format::pcapng;
  settings->all |= settings->frames;
  // Told by its contents, since an input may have come through a pipe.
  if (const std::string& path = options.given.output_file;
      is_recording(path.empty() ? "/dev/stdout" : path)) {
    const std::string output = path.empty() ? "standard output" : "--output-file: " + path;
    return fail({output + " is a recording, which the results would destroy"}, kBadUsage);
  }
  const auto output = open_output(options.given);
  if (!output) return fail(output.error(), kBadUsage);
  if (options.format == Options::Format::pcapng && isatty(output->get()) != 0)
    return fail({"-o pcapng is not for a terminal; give --output-file"}, kBadUsage);
  return play(options, *settings, *gathered, output->get());
}

}  // namespace dnstrace
