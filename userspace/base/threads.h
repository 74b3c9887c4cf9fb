#pragma once

#include <csignal>
#include <thread>

namespace dnstrace {

// A thread that takes no signal: those belong to the program that dnstrace may be a part of.
template <typename Work>
std::thread background_thread(Work work) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread(std::move(work));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace dnstrace
