#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <tuple>

#include "base/text.h"

namespace dnstrace {

UniqueFd::~UniqueFd() {
  if (fd_ >= 0) close(fd_);
}

Result<UniqueFd> open_file(const std::string& path, int flags) {
  UniqueFd fd(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, 0666));
  if (!fd) return system_error(path, errno);
  return fd;
}

void give_to_sudo_user(int fd) {
  const auto id_in = [](const char* variable) {
    const char* value = secure_getenv(variable);
    return parse_number<uint32_t>(value == nullptr ? "" : value);
  };
  const auto user = id_in("SUDO_UID");
  const auto group = id_in("SUDO_GID");
  // A second name may be a hard link that someone made to a file of the system's.
  if (struct stat status{};
      user && group && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1)
    std::ignore = fchown(fd, *user, *group);
}

Result<UniqueFd> create_file(const std::string& path, mode_t mode) {
  if (UniqueFd fresh(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)); fresh) {
    give_to_sudo_user(fresh.get());
    return fresh;
  }
  // The reader of a FIFO may be starting at the same time.
  constexpr int kAttempts = 20;
  constexpr useconds_t kPause = 100000;
  for (int attempt = 1;; attempt++) {
    UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC, mode));
    if (file && fcntl(file.get(), F_SETFL, 0) == 0) return file;
    if (errno != ENXIO) return system_error(path, errno);
    if (attempt == kAttempts) return Error{path + ": nothing reads from it", ENXIO};
    usleep(kPause);
  }
}

Result<std::string> read_all(int fd, size_t limit) {
  std::string text;
  std::array<char, 16384> block;
  while (text.size() < limit) {
    const ssize_t size = read(fd, block.data(), std::min(block.size(), limit - text.size()));
    if (size == 0) break;
    if (size < 0 && errno != EINTR) return system_error("read", errno);
    if (size > 0) text.append(block.data(), size);
  }
  return text;
}

Result<std::string> read_file(const std::string& path) {
  constexpr size_t kLimit = 256 << 20;
  auto fd = open_file(path, O_RDONLY);
  if (!fd) return fd.error();
  auto text = read_all(fd->get(), kLimit);
  if (!text) return system_error(path, text.error().code);
  return text;
}

int write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t size = ::write(fd, text.data(), text.size());
    if (size >= 0) {
      text.remove_prefix(size);
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

}  // namespace dnstrace
