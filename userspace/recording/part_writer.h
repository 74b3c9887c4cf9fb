// Compresses blocks into a recording's files, and starts a new file when one is full.
#pragma once

#include <memory>

#include "base/file.h"
#include "recording/records.h"

struct z_stream_s;

namespace dnstrace::recording {

class PartWriter {
 public:
  // "-" is standard output. `most_bytes` is for all parts together, and holds only for a regular file.
  static Result<PartWriter> open(const std::string& path, uint64_t most_bytes, Header header);

  // `opening` is a block for a new part to begin with, if this one does not fit the old.
  Status write(std::string_view block, std::string_view opening);
  Status close();

 private:
  PartWriter(std::string path, Header header);

  Status start_part();
  Status rotate();
  Status compress(std::string_view bytes, int flush);

  std::string path_;
  Header header_;
  uint64_t part_size_ = UINT64_MAX;
  UniqueFd file_;
  uint64_t written_ = 0;
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> stream_;
};

}  // namespace dnstrace::recording
