#include "app/stop_signals.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

namespace dnstrace {

StopSignals::StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // nohup ignores SIGHUP, and a blocked signal would be queued all the same.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) {
    sigaddset(&signals, SIGHUP);
    std::signal(SIGHUP, SIG_DFL);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  // If it were inherited as ignored, a command's status would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  fd_ = UniqueFd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

void StopSignals::wait() {
  pollfd source{fd_.get(), POLLIN, 0};
  while (!take()) poll(&source, 1, -1);
}

bool StopSignals::take() {
  signalfd_siginfo signal{};
  return read(fd_.get(), &signal, sizeof(signal)) > 0;
}

}  // namespace dnstrace
