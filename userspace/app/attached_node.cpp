#include "app/attached_node.h"

#include "kernel/host.h"

namespace dnstrace {

Result<AttachedNode> AttachedNode::start(const Options& options) {
  if (!may_load_tracing_programs()) return Error{"tracing needs root; run it with sudo"};
  auto node = LiveNode::open(options.node_netns);
  if (!node) return node.error();
  auto tracer = Tracer::start(options.capture, (*node)->netns());
  if (!tracer) return tracer.error();
  auto changes = ChangeWatch::start((*node)->netns(), !options.node_netns.empty());
  if (!changes) return changes.error();
  AttachedNode attached{std::move(*node), std::move(*tracer), std::move(*changes)};
  attached.update_devices(monotonic_now());
  return attached;
}

void AttachedNode::update_devices(Time now) {
  const Topology& topology = node->topology(now);
  // With no change, a device that was too new for tc may have come of age.
  if (topology.read_at == devices_read_at && now - devices_updated_at < 1s) return;
  devices_read_at = topology.read_at;
  devices_updated_at = now;
  tracer->update_devices(topology.traced_links(), topology.read_at);
  node->forget_old(now);
}

}  // namespace dnstrace
