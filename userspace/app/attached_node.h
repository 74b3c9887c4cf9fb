#pragma once

#include "app/options.h"
#include "capture/tracer.h"
#include "node/changes.h"
#include "node/live_node.h"

namespace dnstrace {

// A node with the hooks in place.
struct AttachedNode {
  std::unique_ptr<LiveNode> node;
  std::unique_ptr<Tracer> tracer;
  ChangeWatch changes;

  // The error is one sentence on why tracing is not possible here.
  static Result<AttachedNode> start(const Options& options);
  // Follows the devices that came and went.
  void update_devices(Time now);

  Time devices_read_at = Time::min();
  Time devices_updated_at{};
};

}  // namespace dnstrace
