// The bytes of a file that may be gzip, up to the first that cannot be had.
//
// zlib's gzread() will not do: on damage it throws away the good bytes that it had buffered.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/file.h"

struct z_stream_s;

namespace dnstrace::recording {

constexpr std::string_view kGzipMagic = "\x1f\x8b";

class Inflater {
 public:
  enum class End : uint8_t { not_yet, whole, cut_off, damaged };

  explicit Inflater(std::shared_ptr<UniqueFd> file);

  // Fewer than `size` only at the end. The view lasts until the next call.
  Result<std::string_view> read(size_t size);
  End end() const { return end_; }

 private:
  Status produce();
  void inflate_input();

  std::shared_ptr<UniqueFd> file_;
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> stream_;
  off_t offset_ = 0;  // of the first byte that is not yet used
  bool is_gzip_ = false;
  bool in_member_ = false;
  End end_ = End::not_yet;
  std::string input_;
  std::string output_;
  size_t taken_ = 0;
};

}  // namespace dnstrace::recording
