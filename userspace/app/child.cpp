#include "app/child.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <memory>
#include <thread>

#include "base/log.h"
#include "base/result.h"
#include "base/time.h"

namespace dnstrace {

Child::Child(const std::vector<std::string>& command, bool output_to_stderr) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const std::unique_ptr<posix_spawn_file_actions_t, int (*)(posix_spawn_file_actions_t*)> actions_owner(
      &actions, posix_spawn_file_actions_destroy);
  if (output_to_stderr) posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);

  // It must not inherit the signals that the tracer blocks or ignores.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const std::unique_ptr<posix_spawnattr_t, int (*)(posix_spawnattr_t*)> attributes_owner(
      &attributes, posix_spawnattr_destroy);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> words = command;
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  if (const int error = posix_spawnp(&pid_, arguments[0], &actions, &attributes, arguments.data(), environ);
      error != 0) {
    log::error(system_error("cannot run " + command[0], error).message);
    status_ = error == ENOENT ? 127 : 126;
  }
}

void Child::wait(int flags) {
  int raw = 0;
  if (status_ || waitpid(pid_, &raw, flags) != pid_) return;
  status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
}

std::optional<int> Child::status() {
  wait(WNOHANG);
  return status_;
}

void Child::stop() {
  if (status()) return;
  kill(pid_, SIGTERM);
  for (const Time deadline = monotonic_now() + 2s; !status() && monotonic_now() < deadline;)
    std::this_thread::sleep_for(10ms);
  if (status_) return;
  kill(pid_, SIGKILL);
  wait(0);
}

}  // namespace dnstrace
