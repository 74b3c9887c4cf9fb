// A tree of untrusted files: a pod's, or the host's as a container sees it.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>

#include "base/file.h"

namespace dnstrace {

// Links cannot lead out of it, and only regular files are read, so nothing in it can hang a reader.
class Root {
 public:
  static constexpr size_t kLargestFile = 4 << 20;

  static Result<Root> open(const std::string& folder);
  static Result<Root> of_process(uint32_t pid) { return open("/proc/" + std::to_string(pid) + "/root"); }
  // `folder`, if it is given. Otherwise process 1's root, which is the host's in a container with its PIDs.
  static Result<Root> of_host(const std::string& folder);

  // Paths are absolute, as they are inside. An error names the file.
  Result<std::string> read(const std::string& path, size_t limit = kLargestFile) const;
  std::vector<std::string> list(const std::string& path) const;
  std::optional<struct stat> status(const std::string& path) const;
  bool is_same_as(const Root& other) const;
  bool is_same_file(const std::string& path, const std::string& other_path) const;
  // What goes before a path to name it from outside; empty for the process's own root.
  const std::string& prefix() const { return prefix_; }

 private:
  Root(UniqueFd fd, std::string prefix) : fd_(std::move(fd)), prefix_(std::move(prefix)) {}

  UniqueFd find(const std::string& path) const;
  UniqueFd find_step_by_step(const std::string& path) const;

  UniqueFd fd_;
  std::string prefix_;
};

}  // namespace dnstrace
