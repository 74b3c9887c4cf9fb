#include <fcntl.h>
#include <fmt/core.h>
#include <malloc.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "analysis/correlator.h"
#include "analysis/data_path.h"
#include "app/attached_node.h"
#include "app/child.h"
#include "app/commands.h"
#include "app/pod_filters.h"
#include "app/results.h"
#include "app/stop_signals.h"
#include "base/log.h"
#include "kernel/host.h"
#include "output/json_printer.h"
#include "output/text_printer.h"
#include "output/writer.h"

namespace dnstrace {
namespace {

constexpr int kPollMilliseconds = 50;
constexpr int kKeptFreeMemory = 8 << 20;

std::unique_ptr<Printer> make_printer(const Options& options, int fd, NodeState& node) {
  if (options.format == Options::Format::json)
    return std::make_unique<JsonPrinter>(JsonPrinter::Settings{host_name(), options.hops});
  return std::make_unique<TextPrinter>(text_settings(options, fd, node));
}

bool input_has_ended() {
  std::array<char, 4096> discarded{};
  const ssize_t size = read(STDIN_FILENO, discarded.data(), discarded.size());
  return size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}

class Trace {
 public:
  Trace(const Options& options, StopSignals& signals, AttachedNode& attached, UniqueFd output)
      : options_(options),
        signals_(signals),
        attached_(attached),
        output_fd_(output.get()),
        printer_(make_printer(options, output_fd_, attached.node)),
        writer_(std::move(output)),
        correlator_(options.analysis, attached.node,
                    {[this](Exchange&& exchange) { report(std::move(exchange)); },
                     [this](const NodeChange& change) { writer_.offer(printer_->change(change)); },
                     [this](const Recovery& recovery) {
                       if (options_.selection.includes(recovery)) writer_.offer(printer_->recovery(recovery));
                     }}) {}

  ExitStatus run() {
    attached_.go_live(correlator_);
    started_ = monotonic_now();
    announce();
    if (!options_.ready_file.empty()) {
      if (const auto file = open_file(options_.ready_file, O_WRONLY | O_CREAT | O_NONBLOCK); !file) {
        log::error("--ready-file: " + file.error().message);
        return kBadUsage;
      }
    }
    if (!options_.child.empty())
      child_.emplace(options_.child,
                     options_.format == Options::Format::json && options_.output_file.empty());
    watch();
    return conclude();
  }

 private:
  void announce() {
    const std::string banner =
        fmt::format("Tracing DNS and kubelet probes on {} ({}, {}).{}", printable(host_name()),
                    printable(join(detect_data_path(attached_.node, started_), ", ")),
                    counted(attached_.node.pod_count(), "pod", "pods"),
                    options_.child.empty() ? " Ctrl-C for a summary." : "");
    if (options_.format == Options::Format::json || !options_.output_file.empty()) {
      log::info(banner);
    } else {
      writer_.write(banner + '\n');
      writer_.wait_until_written(1s);
    }
    for (const std::string& spot : attached_.tracer->blind_spots()) log::info("cannot see " + spot);
  }

  void report(Exchange&& exchange) {
    if (!options_.selection.includes(exchange)) return;
    exchange.ignored |= options_.selection.ignores(exchange);
    summary_.add(exchange);
    if ((exchange.failed() || options_.all) && !writer_.offer(printer_->exchange(exchange))) unprinted_++;
  }

  bool command_is_settled(Time now) {
    if (!child_ || !child_->status()) return false;
    // One more poll brings in its last events.
    if (!child_ended_) {
      child_ended_ = now;
      return false;
    }
    return !backlog_ && !correlator_.has_pending_before(*child_ended_);
  }

  void update_totals(Time now) {
    summary_.elapsed = now - started_;
    summary_.lost_events = correlator_.lost_events();
  }

  void watch() {
    while (true) {
      // The output is polled for errors alone, to notice a closed pipe while all is quiet.
      std::array<pollfd, 4> sources{{{signals_.fd(), POLLIN, 0},
                                     {output_fd_, 0, 0},
                                     {attached_.tracer->wake_fd(), POLLIN, 0},
                                     {options_.until_eof ? STDIN_FILENO : -1, POLLIN, 0}}};
      poll(sources.data(), sources.size(), backlog_ ? 0 : kPollMilliseconds);
      interrupted_ = sources[0].revents != 0 && signals_.take();
      if (sources[3].revents != 0 && input_has_ended()) return;
      const Time now = monotonic_now();
      backlog_ = attached_.poll(now);
      update_totals(now);
      if (interrupted_ || sources[1].revents != 0 || writer_.error() != 0 || command_is_settled(now)) return;
      if (options_.duration && summary_.elapsed >= *options_.duration) return;
      writer_.offer(printer_->tick(now, summary_));
    }
  }

  ExitStatus conclude() {
    const Time now = monotonic_now();
    attached_.finish(summary_);
    update_totals(now);
    if (child_) {
      summary_.command_status = child_->status();
      child_->stop();
    }
    if (unprinted_ > 0) {
      summary_.blind_spots.push_back(
          fmt::format("{} in the output: its reader was too slow (they are in the totals)",
                      counted(unprinted_, "exchange", "exchanges")));
    }
    writer_.write(printer_->summary(summary_, now));
    attached_.tracer.reset();

    return finish_writing(writer_, signals_, interrupted_) ? exit_status_of(summary_, options_.fail)
                                                           : kBadUsage;
  }

  const Options& options_;
  StopSignals& signals_;
  AttachedNode& attached_;
  int output_fd_;
  std::unique_ptr<Printer> printer_;
  Writer writer_;
  Correlator correlator_;
  Summary summary_;
  std::optional<Child> child_;
  std::optional<Time> child_ended_;
  Time started_{};
  uint64_t unprinted_ = 0;
  bool backlog_ = false;
  bool interrupted_ = false;
};

}  // namespace

ExitStatus run_trace(const Options& given) {
  Options options = given;
  StopSignals signals;
  // Exchanges are freed in batches, and memory that went back to the kernel would be faulted in again at
  // once.
  mallopt(M_TRIM_THRESHOLD, kKeptFreeMemory);
  // An old one would say "ready" too soon.
  if (struct stat status{};
      lstat(options.ready_file.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0) {
    unlink(options.ready_file.c_str());
  }
  const auto node = LiveNode::open(options.node_netns, options.host_root);
  if (!node) return fail(node.error(), kCannotTrace);
  // Without root no pod can be found, and that is the better complaint.
  if (options.analysis.filters_by_pod && may_load_tracing_programs()) {
    if (const Status status = resolve_pod_filters(options.selection, (*node)->pods().list(), true); !status)
      return fail(status.error(), kBadUsage);
  }
  auto attached = AttachedNode::start(options, **node);
  if (!attached) return fail(attached.error(), kCannotTrace);
  // Opened only now, so that a trace that cannot start leaves an earlier file as it was.
  auto output = open_output(options);
  if (!output) return fail(output.error(), kBadUsage);
  return Trace(options, signals, *attached, std::move(*output)).run();
}

}  // namespace dnstrace
