#pragma once

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

#include "base/result.h"

namespace dnstrace {

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd();

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

Result<UniqueFd> open_file(const std::string& path, int flags);
// Empty and ready for writing. A FIFO without a reader is an error, since opening it could hang. A new file
// goes to the user who ran sudo.
Result<UniqueFd> create_file(const std::string& path, mode_t mode = 0666);
// Makes a regular file the property of the user who ran sudo, if one did.
void give_to_sudo_user(int fd);
// Reads up to the end or to `limit` bytes, whichever comes first.
Result<std::string> read_all(int fd, size_t limit);
Result<std::string> read_file(const std::string& path);
// Returns the errno of the write that failed, or zero.
int write_all(int fd, std::string_view text);
// Empty if the folder cannot be read.
std::vector<std::string> list_folder(const std::string& path);

}  // namespace dnstrace
