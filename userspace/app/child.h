// The COMMAND that a trace runs.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace dnstrace {

class Child {
 public:
  // A command that cannot be started is logged, and counts as ended with a shell's 126 or 127.
  Child(const std::vector<std::string>& command, bool output_to_stderr);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { stop(); }

  // Its exit status, or 128 plus the signal that ended it. Nothing while it runs.
  std::optional<int> status();
  // Asks it to end, and kills it if it has not within two seconds.
  void stop();

 private:
  void wait(int flags);

  pid_t pid_ = -1;
  std::optional<int> status_;
};

}  // namespace dnstrace
