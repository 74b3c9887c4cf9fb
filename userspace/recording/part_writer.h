// Compresses blocks into a recording's files, and starts a new file when one is full.
#pragma once

#include <memory>

#include "recording/history_folder.h"
#include "recording/records.h"

struct z_stream_s;

namespace dnstrace::recording {

class PartWriter {
 public:
  // "-" is standard output. `most_bytes` is for all parts together, and holds only for a regular file.
  static Result<PartWriter> open(const std::string& path, uint64_t most_bytes, Header header);

  // It starts on a full disk too.
  static Result<PartWriter> open_history(const std::string& folder, uint64_t most_bytes, Header header);

  // Whether a write that fails costs only its block, since a later one tries a new file.
  bool resumes() const { return history_.has_value(); }
  // `opening` is a block for a new part to begin with, if this one does not fit the old.
  Status write(std::string_view block, std::string_view opening);
  Status close();

 private:
  PartWriter(std::string path, Header header);

  Status start_compressing();
  Status start_part();
  Status write_to_history(std::string_view block, std::string_view opening);
  bool has_room_for(std::string_view block) const;
  Status rotate();
  Status compress(std::string_view bytes, int flush);

  std::string path_;
  Header header_;
  uint64_t part_size_ = UINT64_MAX;
  std::optional<HistoryFolder> history_;
  Time failed_at_ = Time::min();
  Status failure_;
  UniqueFd file_;
  uint64_t written_ = 0;
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> stream_;
};

}  // namespace dnstrace::recording
