#include "kernel/root.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "base/text.h"

namespace dnstrace {
namespace {

std::string path_of(const UniqueFd& fd) {
  return fmt::format("/proc/self/fd/{}", fd.get());
}

bool are_one_file(const std::optional<struct stat>& one, const std::optional<struct stat>& other) {
  return one && other && one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

}  // namespace

Result<Root> Root::open(const std::string& folder) {
  auto fd = open_file(folder, O_PATH | O_DIRECTORY);
  if (!fd) return fd.error();
  return Root(std::move(*fd), folder.substr(0, folder.find_last_not_of('/') + 1));
}

Result<Root> Root::of_host(const std::string& folder) {
  if (!folder.empty()) return open(folder);
  auto own = open("/");
  auto first = of_process(1);
  return own && first && !first->is_same_as(*own) ? std::move(first) : std::move(own);
}

// The kernel follows no link here, and ".." goes back along the way that was taken.
UniqueFd Root::find_step_by_step(const std::string& path) const {
  constexpr int kMostLinks = 40;
  std::vector<std::string> ahead;
  const auto go_through = [&](std::string_view names) {
    const auto parts = split(names, "/");
    ahead.insert(ahead.end(), parts.rbegin(), parts.rend());
  };
  std::vector<UniqueFd> way;
  int links = 0;
  for (go_through(path); !ahead.empty();) {
    const std::string name = std::move(ahead.back());
    ahead.pop_back();
    if (name == ".." && !way.empty()) way.pop_back();
    if (name == ".." || name == ".") continue;
    UniqueFd step(
        openat((way.empty() ? fd_ : way.back()).get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (!step) return {};
    std::array<char, PATH_MAX> target{};
    const ssize_t size = readlinkat(step.get(), "", target.data(), target.size());
    if (size <= 0) {
      way.push_back(std::move(step));
      continue;
    }
    errno = ELOOP;
    if (++links > kMostLinks) return {};
    if (target[0] == '/') way.clear();
    go_through({target.data(), static_cast<size_t>(size)});
  }
  return way.empty() ? UniqueFd(fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0)) : std::move(way.back());
}

// O_PATH opens neither a device nor a FIFO.
UniqueFd Root::find(const std::string& path) const {
  constexpr int kAttempts = 8;
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  for (int attempt = 1;; attempt++) {
    const auto fd = static_cast<int>(syscall(SYS_openat2, fd_.get(), path.c_str(), &how, sizeof(how)));
    // Before Linux 5.6, or under a seccomp profile of that age.
    if (fd < 0 && (errno == ENOSYS || errno == EPERM)) return find_step_by_step(path);
    // A rename or a mount anywhere makes the kernel doubt a "..".
    if (fd >= 0 || errno != EAGAIN || attempt == kAttempts) return UniqueFd(fd);
  }
}

std::optional<struct stat> Root::status(const std::string& path) const {
  struct stat found {};
  const UniqueFd place = find(path);
  return place && fstat(place.get(), &found) == 0 ? std::optional(found) : std::nullopt;
}

Result<std::string> Root::read(const std::string& path, size_t limit) const {
  const std::string name = prefix_ + path;
  struct stat found {};
  const UniqueFd place = find(path);
  if (!place || fstat(place.get(), &found) != 0) return system_error(name, errno);
  if (!S_ISREG(found.st_mode)) return Error{name + " is not a regular file"};
  if (static_cast<size_t>(found.st_size) > limit)
    return Error{fmt::format("{} is larger than {} bytes", name, with_commas(limit))};
  // Files of /proc claim to be empty, and reading one such as kmsg would consume it.
  if (found.st_size == 0) return std::string();
  const auto file = open_file(path_of(place), O_RDONLY | O_NONBLOCK);
  if (!file) return system_error(name, file.error().code);
  auto text = read_all(file->get(), limit);
  if (!text) return system_error(name, text.error().code);
  return text;
}

std::vector<std::string> Root::list(const std::string& path) const {
  const UniqueFd place = find(path);
  std::vector<std::string> names = place ? list_folder(path_of(place)) : std::vector<std::string>();
  std::sort(names.begin(), names.end());
  return names;
}

bool Root::is_same_as(const Root& other) const {
  return are_one_file(status("/"), other.status("/"));
}

bool Root::is_same_file(const std::string& path, const std::string& other_path) const {
  return are_one_file(status(path), status(other_path));
}

}  // namespace dnstrace
