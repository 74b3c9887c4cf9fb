#include "kernel/processes.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/lists.h"
#include "base/text.h"

namespace dnstrace {

std::vector<uint32_t> list_processes() {
  std::vector<uint32_t> pids;
  for (const std::string& name : list_folder("/proc")) {
    if (const auto pid = parse_number<uint32_t>(name)) pids.push_back(*pid);
  }
  return pids;
}

// "PID (NAME) STATE ...", where the name may hold anything.
ProcessStatus parse_process_status(std::string_view text, Duration uptime) {
  constexpr size_t kStartField = 19;
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (open >= close || close == std::string_view::npos) return {};
  const auto fields = split(text.substr(close + 1), " ");
  if (fields.size() <= kStartField) return {};
  const Duration tick = Duration(1s) / sysconf(_SC_CLK_TCK);
  const Duration started =
      tick * std::clamp<int64_t>(parse_number<int64_t>(fields[kStartField]).value_or(0), 0, uptime / tick);
  return {std::string(text.substr(open + 1, close - open - 1)), fields[0] != "Z", uptime - started};
}

ProcessStatus status_of_process(uint32_t pid) {
  const auto text = read_file(fmt::format("/proc/{}/stat", pid));
  if (!text) return {};
  // A process's start is on the clock that counts suspends.
  timespec uptime{};
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  return parse_process_status(*text, to_duration(uptime));
}

std::vector<std::string> arguments_of_process(uint32_t pid) {
  const auto text = read_file(fmt::format("/proc/{}/cmdline", pid));
  if (!text) return {};
  const auto words = split(*text, std::string_view("\0", 1));
  return {words.begin(), words.end()};
}

std::string variable_of_process(uint32_t pid, std::string_view name) {
  const auto text = read_file(fmt::format("/proc/{}/environ", pid));
  if (!text) return {};
  for (const std::string_view entry : split(*text, std::string_view("\0", 1))) {
    if (entry.starts_with(fmt::format("{}=", name))) return std::string(entry.substr(name.size() + 1));
  }
  return {};
}

uint32_t namespace_of_process(uint32_t pid, std::string_view kind) {
  struct stat status {};
  return stat(fmt::format("/proc/{}/ns/{}", pid, kind).c_str(), &status) == 0 ? status.st_ino : 0;
}

UniqueFd hold_in_child(const std::vector<int>& descriptors) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  const UniqueFd watched(ends[0]);
  UniqueFd release(ends[1]);
  const std::vector<std::string> open = list_folder("/proc/self/fd");
  if (fork() != 0) return release;
  for (const std::string& name : open) {
    const int fd = parse_number<int>(name).value_or(-1);
    if (fd != watched.get() && !holds(descriptors, fd)) close(fd);
  }
  char nothing = 0;
  _exit(static_cast<int>(read(watched.get(), &nothing, 1)));
}

}  // namespace dnstrace
