// Writes on a thread of its own, so that a slow reader never holds up capture.
#pragma once

#include <memory>
#include <thread>

#include "base/file.h"
#include "base/time.h"

namespace dnstrace {

class Writer {
 public:
  static constexpr size_t kMostBuffered = 8 << 20;

  explicit Writer(UniqueFd fd);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  // Takes all of the text, or none of it if too much is waiting already.
  bool offer(std::string_view text);
  // Takes it whatever is waiting.
  void write(std::string_view text);
  // Waits until all is written or writing has failed. Returns false if the time ran out first.
  bool wait_until_written(Duration patience);
  // The errno of the write that failed, or zero.
  int error() const;

 private:
  struct Shared;

  // Shared with the thread, which is left behind if a reader keeps it blocked.
  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace dnstrace
