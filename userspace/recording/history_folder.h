// A folder of recordings with a bounded size, to which one tracer after another adds.
#pragma once

#include <cstdint>

#include "base/file.h"

namespace dnstrace::recording {

// The same paths, with each folder's recordings in its place, the oldest first.
Result<std::vector<std::string>> files_at(const std::vector<std::string>& paths);

class HistoryFolder {
 public:
  // Makes the folder if need be, and keeps other tracers out of it.
  static Result<HistoryFolder> open(const std::string& path, uint64_t most_bytes);

  uint64_t file_size() const { return most_bytes_ / kFullFiles; }
  // Deletes the oldest files as far as the bound demands, and has the disk set the new one's room aside.
  Result<UniqueFd> add_file();
  const std::string& newest() const { return newest_; }

 private:
  static constexpr uint64_t kFullFiles = 8;

  HistoryFolder(std::string path, UniqueFd lock, uint64_t most_bytes)
      : path_(std::move(path)), lock_(std::move(lock)), most_bytes_(most_bytes) {}

  std::string path_;
  UniqueFd lock_;
  uint64_t most_bytes_;
  std::string newest_;
};

}  // namespace dnstrace::recording
