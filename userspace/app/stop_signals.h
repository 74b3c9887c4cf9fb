#pragma once

#include "base/file.h"

namespace dnstrace {

// Turns SIGINT, SIGTERM and SIGHUP into a descriptor, so that the hooks are always taken out in good order.
// Make it before any thread.
class StopSignals {
 public:
  StopSignals();

  int fd() const { return fd_.get(); }
  // Whether one has come since the last call.
  bool take();
  void wait();

 private:
  UniqueFd fd_;
};

}  // namespace dnstrace
