#include "recording/part_writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <cstdio>

#include "recording/block_encoder.h"

namespace dnstrace::recording {
namespace {

constexpr mode_t kPrivate = 0600;
// The last of zlib's fast levels. It is quicker to read back than the first.
constexpr int kLevel = 3;
constexpr int kMemoryLevel = 8;

void end_deflating(z_stream* stream) {
  deflateEnd(stream);
  delete stream;
}

// Two writers would ruin each other's recording.
bool is_being_written(const std::string& path) {
  if (struct stat status{}; stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const auto file = open_file(path, O_RDONLY);
  return file && flock(file->get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

}  // namespace

PartWriter::PartWriter(std::string path, Header header)
    : path_(std::move(path)), header_(std::move(header)), stream_(new z_stream(), end_deflating) {}

Result<PartWriter> PartWriter::open(const std::string& path, uint64_t most_bytes, Header header) {
  PartWriter writer(path, std::move(header));
  if (deflateInit2(writer.stream_.get(), kLevel, Z_DEFLATED, kGzipWindow, kMemoryLevel, Z_DEFAULT_STRATEGY) !=
      Z_OK)
    return system_error(path, ENOMEM);
  if (const Status status = writer.start_part(); !status) return status.error();
  // Renaming /dev/stdout or another link would do harm, and would not move the file.
  if (struct stat status{}; path != "-" && lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode))
    writer.part_size_ = most_bytes / kMostParts;
  return writer;
}

Status PartWriter::start_part() {
  if (path_ != "-" && is_being_written(path_)) return Error{path_ + " is being written by another tracer"};
  auto file =
      path_ == "-" ? UniqueFd(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) : create_file(path_, kPrivate);
  if (!file) return file.error();
  file_ = std::move(*file);
  if (isatty(file_.get()) != 0) return Error{"a recording cannot go to a terminal"};
  // The file may have been there before.
  if (struct stat status{}; fstat(file_.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    fchmod(file_.get(), kPrivate);
    flock(file_.get(), LOCK_EX | LOCK_NB);
  }
  if (struct stat status{}; path_ != "-" && lstat(path_.c_str(), &status) == 0 && S_ISREG(status.st_mode))
    give_to_sudo_user(file_.get());
  written_ = 0;
  deflateReset(stream_.get());
  BlockEncoder block;
  block.add(header_);
  header_.part++;
  return compress(preamble() + block.take(), Z_SYNC_FLUSH);
}

Status PartWriter::rotate() {
  if (Status status = close(); !status) return status;
  for (unsigned age = kMostParts - 1; age > 0; age--) {
    const std::string older = path_of_part(path_, age);
    if (std::rename(path_of_part(path_, age - 1).c_str(), older.c_str()) != 0 && errno != ENOENT)
      return system_error(older, errno);
  }
  return start_part();
}

Status PartWriter::compress(std::string_view bytes, int flush) {
  // Beyond what zlib allows for: the marks of a flush.
  constexpr size_t kSpare = 64;
  std::string packed(deflateBound(stream_.get(), bytes.size()) + kSpare, '\0');
  stream_->next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream_->avail_in = bytes.size();
  stream_->next_out = reinterpret_cast<Bytef*>(packed.data());
  stream_->avail_out = packed.size();
  deflate(stream_.get(), flush);
  packed.resize(packed.size() - stream_->avail_out);
  written_ += packed.size();
  const int error = write_all(file_.get(), packed);
  return error == 0 ? Status() : system_error(path_, error);
}

Status PartWriter::write(std::string_view block, std::string_view opening) {
  constexpr size_t kTrailer = 128;
  if (written_ + deflateBound(stream_.get(), block.size()) + kTrailer > part_size_) {
    if (Status status = rotate(); !status) return status;
    if (Status status = compress(opening, Z_SYNC_FLUSH); !status) return status;
  }
  return compress(block, Z_SYNC_FLUSH);
}

Status PartWriter::close() {
  Status status = compress({}, Z_FINISH);
  file_ = {};
  return status;
}

}  // namespace dnstrace::recording
