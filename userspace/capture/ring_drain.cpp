#include "capture/ring_drain.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/threads.h"
#include "dnstrace/event.h"

namespace dnstrace {
RingDrain::RingDrain(int ring_fd, dt_control& control)
    : ring_fd_(ring_fd), control_(control), ring_(nullptr, ring_buffer__free) {}

Result<std::unique_ptr<RingDrain>> RingDrain::start(int ring_fd, dt_control& control) {
  std::unique_ptr<RingDrain> drain(new RingDrain(ring_fd, control));
  drain->ring_.reset(ring_buffer__new(ring_fd, on_record, drain.get(), nullptr));
  if (!drain->ring_) return system_error("cannot map the ring buffer", errno);
  drain->wake_ = UniqueFd(epoll_create1(EPOLL_CLOEXEC));
  drain->stop_ = UniqueFd(eventfd(0, EFD_CLOEXEC));
  // The ring reads as ready whenever it holds anything. Edge-triggered, only the programs' wake-ups count.
  for (const int source : {ring_fd, drain->stop_.get()}) {
    epoll_event wake{.events = EPOLLIN | EPOLLET, .data = {.fd = source}};
    if (epoll_ctl(drain->wake_.get(), EPOLL_CTL_ADD, source, &wake) != 0)
      return system_error("cannot wait for the ring buffer", errno);
  }
  drain->thread_ = background_thread([self = drain.get()] { self->watch(); });
  return drain;
}

RingDrain::~RingDrain() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void RingDrain::watch() {
  for (epoll_event wake{}; wake.data.fd != stop_.get();) {
    if (epoll_wait(wake_.get(), &wake, 1, -1) != 1) continue;
    const std::lock_guard lock(mutex_);
    consume();
  }
}

// Without the hop table, nearly all records are a packet's. A copy of a known size needs no call, and this no
// stack frame.
int RingDrain::on_record(void* self, void* data, size_t size) {
  constexpr ptrdiff_t kWords = 1 + sizeof(dt_packet_record) / sizeof(uint64_t);
  RingDrain& drain = *static_cast<RingDrain*>(self);
  uint64_t* const place = drain.next_;
  if (size != sizeof(dt_packet_record) || drain.end_ - place < kWords) return drain.keep_other(data, size);
  drain.next_ += kWords;
  *place = size;
  std::memcpy(place + 1, data, sizeof(dt_packet_record));
  return 0;
}

[[gnu::noinline]] int RingDrain::keep_other(const void* data, size_t size) {
  // The kernel can reserve only a fixed size, of which most payloads need little.
  if (const auto* packet = static_cast<const dt_packet_record*>(data);
      size == sizeof(dt_packet_with_bytes) && packet->type == DT_RECORD_PACKET)
    size = std::min(size, sizeof(*packet) + packet->headers.payload_size);
  const auto words = static_cast<ptrdiff_t>(1 + (size + 7) / 8);
  if (end_ - next_ < words) {
    close_batch();
    Batch& batch = backlog_.emplace_back();
    batch.words = std::make_unique_for_overwrite<Batch::Words>();
    bytes_ += sizeof(Batch::Words);
    next_ = batch.words->data();
    end_ = next_ + batch.words->size();
  }
  *next_ = size;
  std::memcpy(next_ + 1, data, size);
  next_ += words;
  // libbpf reads for as long as records come, unless it is told to stop.
  return bytes_ >= kMostBytes ? -EAGAIN : 0;
}

void RingDrain::close_batch() {
  if (next_ != nullptr) backlog_.back().used = next_ - backlog_.back().words->data();
  next_ = end_ = nullptr;
}

bool RingDrain::consume() {
  if (bytes_ >= kMostBytes) return false;
  // The latest batch may gain records, so a loss counts from there on.
  const size_t first = backlog_.empty() ? 0 : backlog_.size() - 1;
  if (!backlog_.empty() && backlog_.back().words) {
    Batch::Words& words = *backlog_.back().words;
    next_ = words.data() + backlog_.back().used;
    end_ = words.data() + words.size();
  }
  const bool emptied = ring_buffer__consume(ring_.get()) >= 0;
  close_batch();
  if (const uint64_t lost = std::atomic_ref(control_.lost_records).load(); lost != lost_records_) {
    if (backlog_.empty()) backlog_.emplace_back();
    backlog_[first].lost_records = lost_records_ = lost;
    backlog_[first].counted_at = monotonic_now();
  }
  return emptied;
}

bool RingDrain::refill() {
  const std::lock_guard lock(mutex_);
  return backlog_.empty() && consume();
}

bool RingDrain::is_ring_empty() const {
  pollfd ring{ring_fd_, POLLIN, 0};
  return poll(&ring, 1, 0) == 0;
}

std::optional<RingDrain::Batch> RingDrain::take() {
  const std::lock_guard lock(mutex_);
  if (backlog_.empty()) return std::nullopt;
  Batch batch = std::move(backlog_.front());
  backlog_.pop_front();
  if (batch.words) bytes_ -= sizeof(Batch::Words);
  return batch;
}

}  // namespace dnstrace
