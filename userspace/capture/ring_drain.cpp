#include "capture/ring_drain.h"

#include <bpf/libbpf.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <cerrno>

#include "base/threads.h"

namespace dnstrace {
namespace {

// Below the size for which malloc asks the kernel each time.
constexpr size_t kBatchBytes = 64 << 10;
constexpr size_t kBatchWords = kBatchBytes / sizeof(uint64_t);

}  // namespace

RingDrain::RingDrain(dt_control& control) : control_(control), ring_(nullptr, ring_buffer__free) {}

Result<std::unique_ptr<RingDrain>> RingDrain::start(int ring_fd, dt_control& control) {
  std::unique_ptr<RingDrain> drain(new RingDrain(control));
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

int RingDrain::on_record(void* self, void* data, size_t size) {
  RingDrain& drain = *static_cast<RingDrain*>(self);
  // The kernel pads each record to whole words.
  const size_t count = (size + 7) / 8;
  if (drain.backlog_.empty() ||
      drain.backlog_.back().words.size() + 1 + count > drain.backlog_.back().words.capacity()) {
    drain.backlog_.emplace_back().words.reserve(kBatchWords);
    drain.bytes_ += kBatchBytes;
  }
  std::vector<uint64_t>& words = drain.backlog_.back().words;
  words.push_back(size);
  words.insert(words.end(), static_cast<const uint64_t*>(data), static_cast<const uint64_t*>(data) + count);
  // libbpf reads for as long as records come, unless it is told to stop.
  return drain.bytes_ >= kMostBytes ? -EAGAIN : 0;
}

bool RingDrain::consume() {
  if (bytes_ >= kMostBytes) return false;
  // The latest batch may gain records, so a loss counts from there on.
  const size_t first = backlog_.empty() ? 0 : backlog_.size() - 1;
  const bool emptied = ring_buffer__consume(ring_.get()) >= 0;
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

std::optional<RingDrain::Batch> RingDrain::take() {
  const std::lock_guard lock(mutex_);
  if (backlog_.empty()) return std::nullopt;
  Batch batch = std::move(backlog_.front());
  backlog_.pop_front();
  bytes_ -= batch.words.capacity() * sizeof(uint64_t);
  return batch;
}

}  // namespace dnstrace
