#include "recording/history_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>

#include "base/log.h"
#include "base/text.h"

namespace dnstrace::recording {
namespace {

constexpr std::string_view kSuffix = ".dnstrace.gz";
constexpr size_t kDigits = 9;
// Each start of a tracer adds one.
constexpr size_t kMostFiles = 100;

// Nothing else in the folder is ever deleted.
std::optional<uint32_t> history_number(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (name.size() != kDigits + kSuffix.size() || !name.ends_with(kSuffix)) return std::nullopt;
  return parse_number<uint32_t>(name.substr(0, kDigits));
}

std::vector<std::string> files_in_history(const std::string& folder) {
  std::vector<std::string> paths;
  for (const std::string& name : list_folder(folder)) {
    const std::string path = fmt::format("{}/{}", folder, name);
    if (struct stat status{}; name.ends_with(kSuffix) && stat(path.c_str(), &status) == 0 &&
                              S_ISREG(status.st_mode) && status.st_size > 0)
      paths.push_back(path);
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

Result<std::vector<std::string>> files_at(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    if (struct stat status{}; path == "-" || stat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
      files.push_back(path);
      continue;
    }
    if (const auto readable = open_file(path, O_RDONLY | O_DIRECTORY); !readable) return readable.error();
    const std::vector<std::string> inside = files_in_history(path);
    if (inside.empty()) return Error{fmt::format("{} is a directory with no file named *{}", path, kSuffix)};
    files.insert(files.end(), inside.begin(), inside.end());
  }
  return files;
}

Result<HistoryFolder> HistoryFolder::open(const std::string& path, uint64_t most_bytes) {
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return system_error(path, errno);
  auto lock = open_file(path, O_RDONLY | O_DIRECTORY);
  if (!lock) return lock.error();
  if (flock(lock->get(), LOCK_EX | LOCK_NB) != 0) return Error{path + " is being written by another tracer"};
  return HistoryFolder(path, std::move(*lock), most_bytes);
}

Result<UniqueFd> HistoryFolder::add_file() {
  std::deque<std::pair<std::string, uint64_t>> files;
  uint64_t total = 0;
  uint32_t last = 0;
  for (const std::string& path : files_in_history(path_)) {
    struct stat status {};
    const auto number = history_number(path);
    if (!number || lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    // Gives back the room that was set aside and not used. A reader goes by the time of the last record.
    const std::array times{status.st_atim, status.st_mtim};
    if (truncate(path.c_str(), status.st_size) == 0) utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
    total += files.emplace_back(path, status.st_size).second;
    last = *number;
  }
  const auto delete_oldest = [&] {
    unlink(files.front().first.c_str());
    total -= files.front().second;
    files.pop_front();
  };
  while (!files.empty() && (total + file_size() > most_bytes_ || files.size() >= kMostFiles)) delete_oldest();

  newest_ = fmt::format("{}/{:0{}}{}", path_, last + 1, kDigits, kSuffix);
  auto file = create_file(newest_, 0600);
  if (!file) return file;
  while (fallocate(file->get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(file_size())) != 0) {
    const int error = errno;
    // ext4 keeps what it could get, which is all the room that the node had left.
    if (ftruncate(file->get(), 0) != 0) return system_error(newest_, errno);
    // On a full disk it goes on in the room of its own oldest files, as long as they leave it some history.
    if (error == ENOSPC && !files.empty() && total - files.front().second >= file_size() / 2) {
      delete_oldest();
      continue;
    }
    log::warn_once(fmt::format(
        "cannot set an eighth of --max-size aside in {}; the recording will stop while that disk is full",
        system_error(path_, error).message));
    break;
  }
  return file;
}

}  // namespace dnstrace::recording
