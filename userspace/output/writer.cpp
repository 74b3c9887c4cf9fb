#include "output/writer.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/threads.h"

namespace dnstrace {

struct Writer::Shared {
  UniqueFd fd;
  std::mutex mutex;
  std::condition_variable changed;
  std::string queued;
  size_t unwritten = 0;  // what is queued, and what is being written
  int error = 0;
  bool closing = false;

  void run() {
    std::unique_lock lock(mutex);
    while (error == 0) {
      changed.wait(lock, [&] { return closing || !queued.empty(); });
      if (queued.empty()) return;
      const std::string text = std::exchange(queued, {});
      lock.unlock();
      const int result = write_all(fd.get(), text);
      lock.lock();
      error = result;
      unwritten -= text.size();
      changed.notify_all();
    }
  }
};

Writer::Writer(UniqueFd fd) : shared_(std::make_shared<Shared>()) {
  shared_->fd = std::move(fd);
  thread_ = background_thread([shared = shared_] { shared->run(); });
}

Writer::~Writer() {
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->closing = true;
  }
  shared_->changed.notify_all();
  wait_until_written(0s) ? thread_.join() : thread_.detach();
}

bool Writer::offer(std::string_view text) {
  if (const std::lock_guard lock(shared_->mutex); shared_->unwritten + text.size() > kMostBuffered)
    return text.empty();
  write(text);
  return true;
}

void Writer::write(std::string_view text) {
  if (text.empty()) return;
  const std::lock_guard lock(shared_->mutex);
  shared_->queued += text;
  shared_->unwritten += text.size();
  shared_->changed.notify_all();
}

bool Writer::wait_until_written(Duration patience) {
  std::unique_lock lock(shared_->mutex);
  return shared_->changed.wait_for(lock, patience,
                                   [&] { return shared_->unwritten == 0 || shared_->error != 0; });
}

int Writer::error() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->error;
}

}  // namespace dnstrace
