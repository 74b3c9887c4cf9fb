#include "recording/inflater.h"

#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <new>
#include <utility>

#include "recording/records.h"

namespace dnstrace::recording {
namespace {

constexpr size_t kInputSize = 32 << 10;
constexpr size_t kOutputSize = 256 << 10;

void end_inflating(z_stream* stream) {
  inflateEnd(stream);
  delete stream;
}

}  // namespace

Inflater::Inflater(std::shared_ptr<UniqueFd> file)
    : file_(std::move(file)), stream_(new z_stream(), end_inflating) {
  if (inflateInit2(stream_.get(), kGzipWindow) != Z_OK) throw std::bad_alloc();
}

Result<std::string_view> Inflater::read(size_t size) {
  while (output_.size() - taken_ < size && end_ == End::not_yet) {
    output_.erase(0, std::exchange(taken_, 0));
    if (const Status status = produce(); !status) return status.error();
  }
  const std::string_view bytes = std::string_view(output_).substr(taken_, size);
  taken_ += bytes.size();
  return bytes;
}

Status Inflater::produce() {
  input_.resize(kInputSize);
  const ssize_t size = pread(file_->get(), input_.data(), input_.size(), offset_);
  if (size < 0) return system_error("read", errno);
  input_.resize(size);
  if (offset_ == 0) is_gzip_ = input_.starts_with(kGzipMagic);
  if (!is_gzip_) {
    output_ += input_;
    offset_ += size;
    if (size == 0) end_ = End::whole;
  } else if (in_member_ || input_.starts_with(kGzipMagic)) {
    inflate_input();
  } else {
    end_ = End::whole;  // what follows is padding, as gzip itself takes it
  }
  return {};
}

void Inflater::inflate_input() {
  const size_t held = output_.size();
  output_.resize(held + kOutputSize);
  stream_->next_in = reinterpret_cast<const Bytef*>(input_.data());
  stream_->avail_in = input_.size();
  stream_->next_out = reinterpret_cast<Bytef*>(output_.data() + held);
  stream_->avail_out = kOutputSize;
  const int result = inflate(stream_.get(), Z_NO_FLUSH);
  output_.resize(output_.size() - stream_->avail_out);
  offset_ += static_cast<off_t>(input_.size() - stream_->avail_in);
  in_member_ = result != Z_STREAM_END;
  if (result == Z_STREAM_END) {
    inflateReset(stream_.get());
  } else if (result != Z_OK) {
    end_ = result == Z_BUF_ERROR ? End::cut_off : End::damaged;
  }
}

}  // namespace dnstrace::recording
