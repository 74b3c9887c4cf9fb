#include <fcntl.h>
#include <fmt/core.h>
#include <malloc.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "analysis/data_path.h"
#include "app/child.h"
#include "app/commands.h"
#include "app/results.h"
#include "output/json_printer.h"
#include "session/session.h"

namespace dnstrace {
namespace {

constexpr int kKeptFreeMemory = 8 << 20;

std::unique_ptr<Printer> make_printer(const Options& options, int fd) {
  if (options.format == Options::Format::json)
    return std::make_unique<JsonPrinter>(JsonPrinter::Settings{options.node_name, options.hops});
  return std::make_unique<TextPrinter>(text_settings(options, fd));
}

bool input_has_ended() {
  std::array<char, 4096> discarded{};
  const ssize_t size = read(STDIN_FILENO, discarded.data(), discarded.size());
  return size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}

class TraceCommand {
 public:
  TraceCommand(const Options& options, StopSignals& signals, Session& session, UniqueFd output)
      : options_(options),
        signals_(signals),
        session_(session),
        output_fd_(output.get()),
        printer_(make_printer(options, output_fd_)),
        writer_(std::move(output)) {}

  ExitStatus run() {
    const Status live =
        session_.go_live({[this](const Exchange& exchange) { print(exchange); },
                          [this](const NodeChange& change) { writer_.offer(printer_->change(change)); },
                          [this](const Recovery& recovery) { writer_.offer(printer_->recovery(recovery)); }});
    if (!live) return fail(live.error(), kBadUsage);
    announce();
    if (!options_.ready_file.empty()) {
      if (const auto file = open_file(options_.ready_file, O_WRONLY | O_CREAT | O_NONBLOCK); !file) {
        log::error("--ready-file: " + file.error().message);
        return kBadUsage;
      }
    }
    if (!options_.child.empty())
      child_.emplace(options_.child,
                     options_.recording.path == "-" ||
                         (options_.format == Options::Format::json && options_.output_file.empty()));
    watch();
    return conclude();
  }

 private:
  void announce() {
    const std::string banner =
        fmt::format("Tracing DNS and kubelet probes on {} ({}, {}).{}", printable(options_.node_name),
                    printable(join(detect_data_path(session_.node(), monotonic_now()), ", ")),
                    counted(session_.node().pod_count(), "pod", "pods"),
                    options_.child.empty() ? " Ctrl-C for a summary." : "");
    if (options_.format == Options::Format::json || !options_.output_file.empty()) {
      log::info(banner);
    } else {
      writer_.write(banner + '\n');
      writer_.wait_until_written(1s);
    }
    for (const std::string& spot : session_.tracer().blind_spots()) log::info("cannot see " + spot);
  }

  void print(const Exchange& exchange) {
    if ((exchange.failed() || options_.all) && !writer_.offer(printer_->exchange(exchange))) unprinted_++;
  }

  bool command_is_settled(Time now) {
    if (!child_ || !child_->status()) return false;
    // One more poll brings in its last events.
    if (!child_ended_) {
      child_ended_ = now;
      return false;
    }
    return !backlog_ && !session_.has_pending_before(*child_ended_);
  }

  void watch() {
    while (true) {
      // The output is polled for errors alone, to notice a closed pipe while all is quiet.
      std::array<pollfd, 4> sources{{{signals_.fd(), POLLIN, 0},
                                     {output_fd_, 0, 0},
                                     {session_.wake_fd(), POLLIN, 0},
                                     {options_.until_eof ? STDIN_FILENO : -1, POLLIN, 0}}};
      poll(sources.data(), sources.size(), backlog_ ? 0 : Session::kPollMilliseconds);
      interrupted_ = sources[0].revents != 0 && signals_.take();
      if (sources[3].revents != 0 && input_has_ended()) return;
      const Time now = monotonic_now();
      backlog_ = session_.poll(now);
      if (interrupted_ || sources[1].revents != 0 || writer_.error() != 0 || command_is_settled(now)) return;
      if (options_.duration && session_.summary().elapsed >= *options_.duration) return;
      writer_.offer(printer_->tick(now, session_.summary()));
    }
  }

  ExitStatus conclude() {
    const Status recorded = session_.finish(child_ ? child_->status() : std::nullopt);
    Summary summary = session_.summary();
    if (child_) child_->stop();
    if (unprinted_ > 0) {
      summary.blind_spots.push_back(
          fmt::format("{} in the output: its reader was too slow (they are in the totals)",
                      counted(unprinted_, "exchange", "exchanges")));
    }
    writer_.write(printer_->summary(summary, monotonic_now()));
    session_.detach();
    if (!finish_writing(writer_, signals_, interrupted_)) return kBadUsage;
    return recorded ? exit_status_of(summary, options_.fail) : fail(recorded.error(), kBadUsage);
  }

  const Options& options_;
  StopSignals& signals_;
  Session& session_;
  int output_fd_;
  std::unique_ptr<Printer> printer_;
  Writer writer_;
  std::optional<Child> child_;
  std::optional<Time> child_ended_;
  uint64_t unprinted_ = 0;
  bool backlog_ = false;
  bool interrupted_ = false;
};

}  // namespace

ExitStatus run_trace(const Options& options) {
  StopSignals signals;
  // Exchanges are freed in batches, and memory that went back to the kernel would be faulted in again at
  // once.
  mallopt(M_TRIM_THRESHOLD, kKeptFreeMemory);
  // What the threads of start-up free is then used again.
  mallopt(M_ARENA_MAX, 1);
  // An old one would say "ready" too soon.
  if (struct stat status{};
      lstat(options.ready_file.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0) {
    unlink(options.ready_file.c_str());
  }
  const auto session = Session::attach(options);
  if (!session) return fail(session.error(), session.error().is_callers ? kBadUsage : kCannotTrace);
  // Opened only now, so that a trace that cannot start leaves an earlier file as it was.
  auto output = open_output(options);
  if (!output) return fail(output.error(), kBadUsage);
  return TraceCommand(options, signals, **session, std::move(*output)).run();
}

}  // namespace dnstrace
