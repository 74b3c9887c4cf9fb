// Reads one file of a recording, a block at a time.
#pragma once

#include <memory>

#include "base/file.h"
#include "recording/block_decoder.h"
#include "recording/inflater.h"

namespace dnstrace::recording {

// A file that can be read more than once, though it be renamed meanwhile.
struct Input {
  std::string name;
  std::shared_ptr<UniqueFd> file;

  // What is no regular file, such as a pipe, is copied into memory.
  static Result<Input> open(const std::string& path);
  bool is_empty() const;
  // Up to `size` bytes of it.
  static Result<Input> copy_of(int fd, const std::string& name, uint64_t size = UINT64_MAX);
};

class Reader {
 public:
  // It has read the header. Each error names the file.
  static Result<Reader> open(const Input& input);

  const Header& header() const { return header_; }
  // False at the end, where a block that was cut off is passed over.
  Result<bool> read_block(Visitor& visitor);
  bool was_cut_off() const { return cut_off_; }

 private:
  explicit Reader(const Input& input) : name_(input.name), file_(input.file) {}

  Result<bool> read(size_t size);
  Error damage(std::string_view what) const;

  std::string name_;
  Inflater file_;
  BlockDecoder decoder_;
  Header header_;
  std::string_view bytes_;  // of the last read
  uint64_t blocks_ = 0;
  bool cut_off_ = false;
};

}  // namespace dnstrace::recording
