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
constexpr Duration kTryAgainAfter = 5s;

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
  if (const Status status = writer.start_compressing(); !status) return status.error();
  if (const Status status = writer.start_part(); !status) return status.error();
  // Renaming /dev/stdout or another link would do harm, and would not move the file.
  if (struct stat status{}; path != "-" && lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode))
    writer.part_size_ = most_bytes / kMostParts;
  return writer;
}

Result<PartWriter> PartWriter::open_history(const std::string& folder, uint64_t most_bytes, Header header) {
  PartWriter writer(folder, std::move(header));
  auto history = HistoryFolder::open(folder, most_bytes);
  if (!history) return history.error();
  writer.part_size_ = history->file_size();
  writer.history_ = std::move(*history);
  if (const Status status = writer.start_compressing(); !status) return status.error();
  if (const Status status = writer.write_to_history({}, {});
      !status && status.error().code != ENOSPC && status.error().code != EDQUOT)
    return status.error();
  return writer;
}

Status PartWriter::start_compressing() {
  const int result =
      deflateInit2(stream_.get(), kLevel, Z_DEFLATED, kGzipWindow, kMemoryLevel, Z_DEFAULT_STRATEGY);
  return result == Z_OK ? Status() : system_error(path_, ENOMEM);
}

Status PartWriter::start_part() {
  if (path_ != "-" && is_being_written(path_)) return Error{path_ + " is being written by another tracer"};
  auto file = history_       ? history_->add_file()
              : path_ == "-" ? UniqueFd(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0))
                             : create_file(path_, kPrivate);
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
  Status status = compress(preamble() + block.take(), Z_SYNC_FLUSH);
  // A number that is left out shows a reader a gap, but without the first it would look for an older part.
  if (status || header_.part > 0) header_.part++;
  return status;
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

bool PartWriter::has_room_for(std::string_view block) const {
  constexpr size_t kTrailer = 128;
  return written_ + deflateBound(stream_.get(), block.size()) + kTrailer <= part_size_;
}

Status PartWriter::write_to_history(std::string_view block, std::string_view opening) {
  if (monotonic_now() - kTryAgainAfter < failed_at_) return failure_;
  Status status = file_ && !has_room_for(block) ? close() : Status();
  if (status && !file_) {
    status = start_part();
    // A reader would take a file without its header for damage.
    if (!status) unlink(history_->newest().c_str());
    if (status && !opening.empty()) status = compress(opening, Z_SYNC_FLUSH);
  }
  if (status && !block.empty()) status = compress(block, Z_SYNC_FLUSH);
  if (status) return {};
  file_ = {};
  failed_at_ = monotonic_now();
  return failure_ = status;
}

Status PartWriter::write(std::string_view block, std::string_view opening) {
  if (history_) return write_to_history(block, opening);
  if (!has_room_for(block)) {
    if (Status status = rotate(); !status) return status;
    if (Status status = compress(opening, Z_SYNC_FLUSH); !status) return status;
  }
  return compress(block, Z_SYNC_FLUSH);
}

Status PartWriter::close() {
  if (!file_) return failure_;
  Status status = compress({}, Z_FINISH);
  file_ = {};
  return status;
}

}  // namespace dnstrace::recording
