#include <fcntl.h>
#include <fmt/core.h>
#include <malloc.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "analysis/correlator.h"
#include "analysis/data_path.h"
#include "analysis/view_filter.h"
#include "app/attached_node.h"
#include "app/child.h"
#include "app/commands.h"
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

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

std::unique_ptr<Printer> make_printer(const Options& options, int fd, NodeState& node) {
  if (options.json) return std::make_unique<JsonPrinter>(JsonPrinter::Settings{host_name(), options.hops});
  const char* type = std::getenv("TERM");
  const bool terminal = isatty(fd) != 0 && (type == nullptr || std::string_view(type) != "dumb");
  return std::make_unique<TextPrinter>(
      TextPrinter::Settings{.colour = terminal && !is_set("NO_COLOR"),
                            // A command's output would run into the count.
                            .live_count = terminal && options.child.empty(),
                            .all_hops = options.hops,
                            .label_of = [&node](NetnsId netns) { return node.name_of(netns).label; }});
}

class Trace {
 public:
  Trace(const Options& options, StopSignals& signals, AttachedNode& attached, UniqueFd output)
      : options_(options),
        signals_(signals),
        attached_(attached),
        output_fd_(output.get()),
        printer_(make_printer(options, output_fd_, *attached.node)),
        writer_(std::move(output)),
        correlator_(options.analysis, *attached.node,
                    {[this](Exchange&& exchange) { report(std::move(exchange)); },
                     [this](const NodeChange& change) { writer_.offer(printer_->change(change)); },
                     [this](const Recovery& recovery) {
                       if (options_.selection.includes(recovery)) writer_.offer(printer_->recovery(recovery));
                     }}),
        view_(*attached.node, correlator_) {}

  ExitStatus run() {
    attached_.tracer->go_live(options_.node_netns.empty() ? static_cast<EventSink&>(correlator_) : view_);
    started_ = monotonic_now();
    announce();
    if (!options_.ready_file.empty()) {
      if (const auto file = open_file(options_.ready_file, O_WRONLY | O_CREAT | O_NONBLOCK); !file) {
        log::error("--ready-file: " + file.error().message);
        return kBadUsage;
      }
    }
    if (!options_.child.empty())
      child_.emplace(options_.child, options_.json && options_.output_file.empty());
    watch();
    return conclude();
  }

 private:
  void announce() {
    const std::string banner =
        fmt::format("Tracing DNS and kubelet probes on {} ({}, {}).{}", printable(host_name()),
                    printable(join(detect_data_path(*attached_.node, started_), ", ")),
                    counted(attached_.node->pod_count(), "pod", "pods"),
                    options_.child.empty() ? " Ctrl-C for a summary." : "");
    if (options_.json || !options_.output_file.empty()) {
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
      std::array<pollfd, 3> sources{
          {{signals_.fd(), POLLIN, 0}, {output_fd_, 0, 0}, {attached_.tracer->wake_fd(), POLLIN, 0}}};
      poll(sources.data(), sources.size(), backlog_ ? 0 : kPollMilliseconds);
      interrupted_ = sources[0].revents != 0 && signals_.take();
      const Time now = monotonic_now();
      attached_.update_devices(now);
      for (const NodeChange& change : attached_.changes.poll(now)) correlator_.on_change(change);
      backlog_ = attached_.tracer->poll();
      update_totals(now);
      if (interrupted_ || sources[1].revents != 0 || writer_.error() != 0 || command_is_settled(now)) return;
      if (options_.duration && summary_.elapsed >= *options_.duration) return;
      writer_.offer(printer_->tick(now, summary_));
    }
  }

  ExitStatus conclude() {
    attached_.tracer->pause();
    const Time now = monotonic_now();
    while (attached_.tracer->poll()) continue;
    correlator_.finish(now);
    update_totals(now);
    if (child_) {
      summary_.command_status = child_->status();
      child_->stop();
    }
    summary_.advice = correlator_.advice();
    summary_.blind_spots = attached_.tracer->blind_spots();
    for (std::string& spot : correlator_.blind_spots()) summary_.blind_spots.push_back(std::move(spot));
    if (unprinted_ > 0) {
      summary_.blind_spots.push_back(
          fmt::format("{} in the output: its reader was too slow (they are in the totals)",
                      counted(unprinted_, "exchange", "exchanges")));
    }
    writer_.write(printer_->summary(summary_, now));
    attached_.tracer.reset();

    // A pager may take its time, but whoever sent a signal is waiting.
    const Time deadline = interrupted_ ? monotonic_now() + 2s : Time::max();
    while (!writer_.wait_until_written(100ms)) {
      if (!signals_.take() && monotonic_now() < deadline) continue;
      log::warn("the output's reader has stalled, so the end of the results is missing");
      break;
    }
    if (const int error = writer_.error(); error != 0 && error != EPIPE) {
      log::error(system_error("cannot write the results", error).message);
      return kBadUsage;
    }
    return exit_status_of(summary_, options_.fail);
  }

  const Options& options_;
  StopSignals& signals_;
  AttachedNode& attached_;
  int output_fd_;
  std::unique_ptr<Printer> printer_;
  Writer writer_;
  Correlator correlator_;
  ViewFilter view_;
  Summary summary_;
  std::optional<Child> child_;
  std::optional<Time> child_ended_;
  Time started_{};
  uint64_t unprinted_ = 0;
  bool backlog_ = false;
  bool interrupted_ = false;
};

Result<UniqueFd> open_output(const std::string& path) {
  if (!path.empty()) return open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
  UniqueFd copy(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  if (!copy) return system_error("standard output", errno);
  return copy;
}

}  // namespace

ExitStatus run_trace(const Options& options) {
  StopSignals signals;
  // Exchanges are freed in batches, and memory that went back to the kernel would be faulted in again at
  // once.
  mallopt(M_TRIM_THRESHOLD, kKeptFreeMemory);
  // An old one would say "ready" too soon.
  if (struct stat status{};
      lstat(options.ready_file.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0) {
    unlink(options.ready_file.c_str());
  }
  auto attached = AttachedNode::start(options);
  if (!attached) {
    log::error(attached.error().message);
    return kCannotTrace;
  }
  // Opened only now, so that a trace that cannot start leaves an earlier file as it was.
  auto output = open_output(options.output_file);
  if (!output) {
    log::error("--output-file: " + output.error().message);
    return kBadUsage;
  }
  return Trace(options, signals, *attached, std::move(*output)).run();
}

}  // namespace dnstrace
