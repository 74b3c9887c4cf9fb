// What /proc says about processes. Each function gives an empty answer for one that has gone.
#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "base/time.h"

namespace dnstrace {

struct ProcessStatus {
  std::string name;
  bool alive = false;
  Duration age{};
};

std::vector<uint32_t> list_processes();
ProcessStatus status_of_process(uint32_t pid);
// The same from the text of /proc/PID/stat.
ProcessStatus parse_process_status(std::string_view text, Duration uptime);
std::vector<std::string> arguments_of_process(uint32_t pid);
// The value of one variable in its environment.
std::string variable_of_process(uint32_t pid, std::string_view name);
// The inode of its namespace of one kind, such as "net".
uint32_t namespace_of_process(uint32_t pid, std::string_view kind);

// A child keeps these descriptors open, and no others, until the one that is returned is closed. It then
// ends, and so it is the one that waits for the kernel to release them.
UniqueFd hold_in_child(const std::vector<int>& descriptors);

}  // namespace dnstrace
