#include "recording/recorder.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "base/log.h"
#include "base/threads.h"
#include "recording/outline.h"

namespace dnstrace::recording {
namespace {

constexpr size_t kUsualBlock = 48 << 10;
constexpr size_t kMostWaiting = 8 << 20;
constexpr Duration kLastWait = 10s;

}  // namespace

// The thread is left behind with this if the disk keeps it blocked.
struct Recorder::Shared {
  struct Block {
    std::string bytes;
    std::shared_ptr<const std::string> opening;
    uint64_t exchanges = 0;
  };

  PartWriter writer;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Block> blocks;
  size_t waiting = 0;
  bool closing = false;
  bool closed = false;
  Status status;
  // Since they were last taken.
  uint64_t unwritten_exchanges = 0;
  bool has_unwritten_blocks = false;

  void work() {
    std::unique_lock lock(mutex);
    while (!closed) {
      changed.wait(lock, [&] { return closing || !blocks.empty(); });
      const Block* block = blocks.empty() ? nullptr : &blocks.front();
      Status result = status;
      lock.unlock();
      if (const bool was_writing = static_cast<bool>(result); was_writing || writer.resumes()) {
        result = block != nullptr ? writer.write(block->bytes, *block->opening) : writer.close();
        if (was_writing && !result && block != nullptr)
          log::warn("the recording has stopped: " + result.error().message);
        if (!was_writing && result)
          log::info("the recording goes on, without what happened while it could not be written");
      }
      lock.lock();
      if (!result && block != nullptr) {
        unwritten_exchanges += block->exchanges;
        has_unwritten_blocks = true;
      }
      status = std::move(result);
      closed = block == nullptr;
      if (block != nullptr) {
        waiting -= block->bytes.size();
        blocks.pop_front();
      }
      changed.notify_all();
    }
  }
};

Recorder::Recorder(PartWriter writer, bool failures_only, const Progress& start)
    : shared_(new Shared{std::move(writer)}),
      thread_(background_thread([shared = shared_] { shared->work(); })),
      failures_only_(failures_only),
      opening_(std::make_shared<std::string>()) {
  flush(start);
}

Recorder::~Recorder() {
  std::unique_lock lock(shared_->mutex);
  const bool has_waited = std::exchange(shared_->closing, true);
  shared_->changed.notify_all();
  const bool closed =
      shared_->changed.wait_for(lock, has_waited ? 0s : kLastWait, [&] { return shared_->closed; });
  lock.unlock();
  closed ? thread_.join() : thread_.detach();
}

void Recorder::add(const Exchange& exchange, Purpose purpose, bool keep) {
  const bool is_healthy =
      purpose == Purpose::settled && !exchange.failed() && exchange.outcome != Outcome::unknown;
  if (failures_only_ && is_healthy && !keep) {
    add_healthy(exchange);
  } else {
    const bool fits = block_.add(exchange, purpose);
    if (purpose == Purpose::settled) (fits ? exchanges_in_block_ : unrecorded_)++;
    dropped_block_ |= !fits;
  }
  send_if_full();
}

Recorder::LeftOut& Recorder::left_out_like(const HealthyTotals& totals) {
  const Endpoint backend = left_out_.size() < Summary::kMostBackends ? totals.backend : Endpoint();
  LeftOut& own = left_out_[{totals.kind, totals.outcome, backend, totals.rcode, totals.from_other_nodes}];
  if (own.totals.count == 0) {
    own.totals = {totals.kind,  totals.outcome,         backend, totals.pod, totals.next_hop, 0, {},
                  totals.rcode, totals.from_other_nodes};
  }
  return own;
}

void Recorder::add(const HealthyTotals& totals) {
  exchanges_in_block_ += totals.count;
  LeftOut& own = left_out_like(totals);
  own.totals.count += totals.count;
  for (const auto& [latency, count] : totals.latencies) own.latencies.add(latency, count);
}

void Recorder::add_healthy(const Exchange& exchange) {
  exchanges_in_block_++;
  // Its client's node may not have had the answer.
  if (exchange.arrival() != nullptr) {
    block_.add(outline_of(exchange), Purpose::settled);
    return;
  }
  LeftOut& own = left_out_like({.kind = exchange.kind,
                                .outcome = exchange.outcome,
                                .backend = exchange.backend.endpoint,
                                .pod = exchange.backend.pod,
                                .next_hop = exchange.next_hop,
                                .rcode = exchange.dns.rcode});
  const bool is_first = own.totals.count++ == 0;
  if (exchange.latency) own.latencies.add(*exchange.latency);
  // One that was slow enough to be written as open has to be closed.
  const bool was_open = exchange.start <= progress_.now - kOpenAfter;
  if (was_open || (is_first && exchange.departure() != nullptr))
    block_.add(outline_of(exchange), Purpose::clock_only);
}

void Recorder::set_inventory(const Inventory& inventory) {
  if (inventory.addresses == inventory_.addresses && inventory.pods == inventory_.pods) return;
  add_other(inventory_ = inventory);
}

void Recorder::send_if_full() {
  if (block_.size() >= kUsualBlock) send(false);
}

void Recorder::send(bool at_any_cost) {
  std::string bytes = block_.take();
  const uint64_t exchanges = std::exchange(exchanges_in_block_, 0);
  const std::lock_guard lock(shared_->mutex);
  unrecorded_ += std::exchange(shared_->unwritten_exchanges, 0);
  dropped_block_ |= std::exchange(shared_->has_unwritten_blocks, false);
  if ((!shared_->status && !shared_->writer.resumes()) ||
      (!at_any_cost && shared_->waiting + bytes.size() > kMostWaiting)) {
    unrecorded_ += exchanges;
    dropped_block_ = true;
    return;
  }
  shared_->waiting += bytes.size();
  shared_->blocks.push_back({std::move(bytes), opening_, exchanges});
  shared_->changed.notify_all();
}

void Recorder::flush(Progress progress) {
  progress.unrecorded = unrecorded_;
  progress.last_gap = std::max(progress.last_gap, progress_.last_gap);
  if (std::exchange(dropped_block_, false)) {
    progress.last_gap = progress.now;
    block_.add(inventory_);
  }
  progress_ = progress;
  for (auto& [key, own] : std::exchange(left_out_, {})) {
    own.totals.latencies = own.latencies.buckets();
    progress.left_out.push_back(std::move(own.totals));
  }
  block_.add(progress);
  if (!ending_) send(false);

  BlockEncoder opening;
  opening.add(progress_);
  opening.add(inventory_);
  opening_ = std::make_shared<std::string>(opening.take());
}

bool Recorder::wait_for_room(size_t bytes, Duration patience) {
  std::unique_lock lock(shared_->mutex);
  return shared_->changed.wait_for(lock, patience, [&] { return shared_->waiting <= bytes; });
}

Status Recorder::finish(const Progress& progress, const Ending& ending) {
  ending_ = true;
  flush(progress);
  block_.add(ending);
  send(true);
  std::unique_lock lock(shared_->mutex);
  shared_->closing = true;
  shared_->changed.notify_all();
  if (!shared_->changed.wait_for(lock, kLastWait, [&] { return shared_->closed; }))
    return Error{"writing has stalled, so its end is missing"};
  unrecorded_ += std::exchange(shared_->unwritten_exchanges, 0);
  return shared_->status;
}

}  // namespace dnstrace::recording
