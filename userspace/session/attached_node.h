#pragma once

#include "annotate/view_filter.h"
#include "capture/tracer.h"
#include "model/settings.h"
#include "model/summary.h"
#include "node/changes.h"
#include "node/live_node.h"
#include "session/pipeline.h"

namespace dnstrace {

// A node with the hooks in place.
struct AttachedNode {
  LiveNode& node;
  std::unique_ptr<Tracer> tracer;
  ChangeWatch changes;
  bool narrow = false;

  // The error is one sentence on why tracing is not possible here.
  static Result<AttachedNode> start(const Settings& settings, LiveNode& node);
  // `sink` must last until finish().
  void go_live(Pipeline& sink);
  // Passes on what has happened since the last call. Returns whether more is waiting. It is quiet if no
  // verdict or recording waits on the node's state.
  bool poll(Time now, bool is_quiet);
  // Stops the hooks and passes on their last events. Returns when they stopped.
  Time drain();
  std::vector<std::string> blind_spots() const;
  // After drain(): settles what is still open, and gives the summary what could not be seen.
  void finish(Time drained_at, Summary& summary);
  // Follows the devices and pods that came and went.
  void update_devices(Time now);
  bool has_ipsec_policies(Time now);

  Pipeline* pipeline = nullptr;
  std::unique_ptr<ViewFilter> view;
  Time devices_read_at = Time::min();
  Time devices_updated_at{};
  bool has_encryption = false;
  std::string uevents_without_ipsec;
  bool stands_by = false;  // at times
};

}  // namespace dnstrace
