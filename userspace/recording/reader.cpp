#include "recording/reader.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>

namespace dnstrace::recording {
namespace {

constexpr unsigned kBufferSize = 128 << 10;
constexpr uint64_t kLargestCopy = 1 << 30;

uint32_t from_little_endian(std::string_view bytes) {
  uint32_t number = 0;
  for (int i = 3; i >= 0; i--) number = number << 8 | static_cast<uint8_t>(bytes[i]);
  return number;
}

struct HeaderVisitor : Visitor {
  std::optional<Header> header;

  void on_header(Header&& found) override { header = std::move(found); }
};

}  // namespace

Result<Input> Input::open(const std::string& path) {
  auto file = open_file(path, O_RDONLY);
  if (!file) return file.error();
  struct stat status {};
  if (fstat(file->get(), &status) == 0 && !S_ISREG(status.st_mode)) return copy_of(file->get(), path);
  return Input{path, std::make_shared<UniqueFd>(std::move(*file))};
}

Result<Input> Input::copy_of(int fd, const std::string& name, uint64_t size) {
  Input input{name, std::make_shared<UniqueFd>(memfd_create("recording", MFD_CLOEXEC))};
  for (uint64_t copied = 0; copied < size;) {
    const auto piece = read_all(fd, std::min<uint64_t>(size - copied, kBufferSize));
    if (!piece) return system_error(name, piece.error().code);
    if (const int error = write_all(input.file->get(), *piece)) return system_error(name, error);
    // The reader will say what is wrong with it.
    const bool is_foreign = copied == 0 && !piece->starts_with(kGzipMagic) && !piece->starts_with(kMagic);
    if (piece->empty() || (is_foreign && size == UINT64_MAX)) break;
    copied += piece->size();
    if (copied > kLargestCopy) return Error{name + ": a recording of more than 1 GiB must be a regular file"};
  }
  return input;
}

bool Input::is_empty() const {
  struct stat status {};
  return fstat(file->get(), &status) == 0 && status.st_size == 0;
}

Result<Reader> Reader::open(const Input& input) {
  Reader reader(input);
  const auto whole = reader.read(kMagic.size() + sizeof(kVersion));
  if (!whole) return whole.error();
  if (input.is_empty()) return Error{input.name + " is empty"};
  if (!*whole || !reader.bytes_.starts_with(kMagic))
    return Error{input.name + " is not a dnstrace recording"};
  if (const uint32_t version = from_little_endian(reader.bytes_.substr(kMagic.size())); version != kVersion) {
    return version == 0 ? reader.damage("its version is 0")
                        : Error{fmt::format(
                              "{} has format version {}, and this dnstrace reads up to {}; use a newer one",
                              input.name, version, kVersion)};
  }
  HeaderVisitor first;
  if (const auto block = reader.read_block(first); !block) return block.error();
  if (!first.header) return reader.damage("it has no header");
  reader.header_ = std::move(*first.header);
  return reader;
}

Error Reader::damage(std::string_view what) const {
  return {fmt::format("{} is damaged after {}: {}", name_, counted(blocks_, "block", "blocks"), what)};
}

// Whether there were that many bytes.
Result<bool> Reader::read(size_t size) {
  const auto bytes = file_.read(size);
  if (!bytes) return system_error(name_, bytes.error().code);
  bytes_ = *bytes;
  if (bytes_.size() == size) return true;
  if (file_.end() == Inflater::End::damaged) return damage("it cannot be decompressed");
  cut_off_ = file_.end() == Inflater::End::cut_off || !bytes_.empty();
  return false;
}

Result<bool> Reader::read_block(Visitor& visitor) {
  if (auto whole = read(2 * sizeof(uint32_t)); !whole || !*whole) return whole;
  if (bytes_ == kMagic) return Error{name_ + " holds several recordings; give each as a file of its own"};
  const uint32_t size = from_little_endian(bytes_);
  const uint32_t checksum = from_little_endian(bytes_.substr(sizeof(size)));
  if (size == 0) return damage("a block is empty");
  if (size > kLargestBlock)
    return damage(fmt::format("a block claims {} bytes, and the limit is {}", with_commas(size),
                              with_commas(kLargestBlock)));
  if (auto whole = read(size); !whole || !*whole) {
    cut_off_ = true;
    return whole;
  }
  if (crc32_z(0, reinterpret_cast<const Bytef*>(bytes_.data()), size) != checksum)
    return damage("a checksum is wrong");
  if (const Status status = decoder_.decode(bytes_, visitor); !status) return damage(status.error().message);
  blocks_++;
  return true;
}

}  // namespace dnstrace::recording
