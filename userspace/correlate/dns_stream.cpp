#include "correlate/dns_stream.h"

#include <algorithm>
#include <utility>

#include "model/dns_answers.h"

namespace dnstrace {
namespace {

constexpr size_t kLengthSize = 2;
constexpr size_t kMostPieces = 300;

}  // namespace

void DnsStream::start_at_zero() {
  if (seen_end_ == 0) in_step_ = true;
}

std::vector<uint8_t> DnsStream::bytes_at_next() const {
  constexpr size_t kWanted = kLengthSize + DnsMessage::kMostBytesNeeded;
  std::vector<uint8_t> bytes;
  for (const auto& [offset, piece] : pieces_) {
    const int64_t skip = next_ + std::ssize(bytes) - offset;
    if (skip < 0 || bytes.size() == kWanted) break;
    const int64_t size =
        std::min<int64_t>(std::ssize(piece) - skip, static_cast<int64_t>(kWanted - bytes.size()));
    if (size > 0) bytes.insert(bytes.end(), piece.begin() + skip, piece.begin() + skip + size);
  }
  return bytes;
}

std::vector<DnsStream::Framed> DnsStream::add(int64_t offset, uint32_t size, Bytes captured) {
  const int64_t end = offset + size;
  if (!in_step_) {
    if (offset < seen_end_) return {};
    next_ = offset;
    in_step_ = true;
  }
  seen_end_ = std::max(seen_end_, end);
  if (end <= next_) return {};
  if (captured.size() < size || pieces_.size() >= kMostPieces)
    uncaptured_end_ = std::max(uncaptured_end_, end);
  if (!captured.empty() && (pieces_.size() < kMostPieces || offset <= next_)) {
    std::vector<uint8_t>& piece = pieces_[offset];
    if (piece.size() < captured.size()) piece.assign(captured.begin(), captured.end());
  }

  std::vector<Framed> messages;
  for (std::vector<uint8_t> bytes = bytes_at_next(); bytes.size() >= kLengthSize; bytes = bytes_at_next()) {
    const size_t length = bytes[0] << 8 | bytes[1];
    const size_t needed = std::min(length, DnsMessage::kMostBytesNeeded);
    if (bytes.size() < kLengthSize + needed) break;
    const Bytes start = Bytes(bytes).subspan(kLengthSize, needed);
    auto message = DnsMessage::parse(start);
    if (!message) {
      skip_uncaptured();
      break;
    }
    const int64_t begin = std::exchange(next_, next_ + static_cast<int64_t>(kLengthSize + length));
    Framed& framed = messages.emplace_back(Framed{begin, next_, std::move(*message)});
    if (framed.message.is_reply) keep_reply(start, framed.reply);
    std::erase_if(pieces_,
                  [&](const auto& piece) { return piece.first + std::ssize(piece.second) <= next_; });
  }
  return messages;
}

void DnsStream::note_received(int64_t offset) {
  offset = std::min(offset, seen_end_);
  if (in_step_ && offset > next_ && offset > next_ + std::ssize(bytes_at_next()))
    uncaptured_end_ = std::max(uncaptured_end_, offset);
}

void DnsStream::skip_uncaptured() {
  pieces_.clear();
  next_ = std::max(next_, seen_end_);
  in_step_ = false;
}

}  // namespace dnstrace
