// `dnstrace trace`: a client of the library, which adds signals, a command to run and an exit status.
#include "dnstrace/trace.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "app/child.h"
#include "app/commands.h"
#include "app/results.h"

namespace dnstrace {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kKeptFreeMemory = 8 << 20;
constexpr Duration kCommandPollInterval = 50ms;
constexpr Duration kPollInterval = 500ms;

bool input_has_ended() {
  std::array<char, 4096> discarded{};
  const ssize_t size = read(STDIN_FILENO, discarded.data(), discarded.size());
  return size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}

ExitStatus fail(const TraceError& error) {
  return fail({error.what()}, error.kind() == TraceError::Kind::cannot_trace ? kCannotTrace : kBadUsage);
}

class TraceCommand {
 public:
  explicit TraceCommand(const Options& options) : options_(options), trace_(options.given, nullptr) {}

  ExitStatus run() {
    if (!options_.ready_file.empty()) {
      if (const auto file = open_file(options_.ready_file, O_WRONLY | O_CREAT | O_NONBLOCK); !file)
        return fail({"--ready-file: " + file.error().message}, kBadUsage);
    }
    const TraceOptions& given = options_.given;
    if (!options_.child.empty())
      child_.emplace(options_.child,
                     given.write == "-" || (given.output != "text" && given.output_file.empty()));
    watch();
    const ExitStatus status = stop();
    if (child_) child_->stop();
    wait_for_reader([this](std::chrono::milliseconds patience) { return trace_.flush(patience); }, signals_,
                    interrupted_);
    return status;
  }

 private:
  bool command_is_settled() {
    if (!child_ || !child_->status()) return false;
    if (!child_ended_) child_ended_ = Clock::now();
    return trace_.has_settled(*child_ended_);
  }

  void watch() {
    const Clock::time_point started = Clock::now();
    while (trace_.is_wanted() && !interrupted_ && !command_is_settled()) {
      Duration wait = child_ ? kCommandPollInterval : kPollInterval;
      if (options_.duration) wait = std::min<Duration>(wait, *options_.duration - (Clock::now() - started));
      if (wait <= 0s) return;
      std::array<pollfd, 2> sources{
          {{signals_.fd(), POLLIN, 0}, {options_.until_eof ? STDIN_FILENO : -1, POLLIN, 0}}};
      poll(sources.data(), sources.size(),
           static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(wait).count()));
      interrupted_ = sources[0].revents != 0 && signals_.take();
      if (sources[1].revents != 0 && input_has_ended()) return;
    }
  }

  // A recording that is not whole must not cost the results.
  ExitStatus stop() try {
    const std::optional<int> command_status = child_ ? child_->status() : std::nullopt;
    trace_.stop(command_status);
    return exit_status_of(trace_.conclusion(), command_status, options_.fail);
  } catch (const TraceError& error) {
    return fail(error);
  }

  const Options& options_;
  StopSignals signals_;
  Trace trace_;
  std::optional<Child> child_;
  std::optional<Clock::time_point> child_ended_;
  bool interrupted_ = false;
};

}  // namespace

ExitStatus run_trace(const Options& options) try {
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
  return TraceCommand(options).run();
} catch (const TraceError& error) {
  return fail(error);
}

}  // namespace dnstrace
