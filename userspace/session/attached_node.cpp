#include "session/attached_node.h"

#include "kernel/host.h"
#include "kernel/symbols.h"

namespace dnstrace {

Result<AttachedNode> AttachedNode::start(const Settings& settings, LiveNode& node) {
  if (!may_load_tracing_programs()) return Error{"tracing needs root; run it with sudo"};
  auto tracer = Tracer::start(settings.capture, node.netns());
  if (!tracer) return tracer.error();
  const bool narrow = !settings.node_netns.empty();
  auto changes = ChangeWatch::start(node.netns(), narrow);
  if (!changes) return changes.error();
  AttachedNode attached{node, std::move(*tracer), std::move(*changes), narrow};
  attached.update_devices(monotonic_now());
  return attached;
}

void AttachedNode::go_live(Pipeline& sink) {
  pipeline = &sink;
  stands_by = tracer->state() != Tracer::State::awake;
  if (narrow) view = std::make_unique<ViewFilter>(node, sink);
  tracer->go_live(view ? static_cast<EventSink&>(*view) : sink);
}

bool AttachedNode::poll(Time now, bool is_quiet) {
  using enum ChangeWatch::Pace;
  update_devices(now);
  const ChangeWatch::Pace pace = tracer->state() == Tracer::State::standing_by ? standby
                                 : is_quiet                                    ? quiet
                                                                               : busy;
  for (const NodeChange& change : changes.poll(now, pace)) pipeline->on_change(change);
  return tracer->poll(is_quiet);
}

Time AttachedNode::drain() {
  tracer->pause();
  const Time now = monotonic_now();
  while (tracer->poll(false)) continue;
  return now;
}

void AttachedNode::finish(Time drained_at, Summary& summary) {
  pipeline->finish(drained_at);
  summary.lost_events = pipeline->lost_events();
  summary.advice = pipeline->advice();
  summary.blind_spots = blind_spots();
}

std::vector<std::string> AttachedNode::blind_spots() const {
  std::vector<std::string> all;
  for (const auto& spots : {tracer->blind_spots(), pipeline->blind_spots(), node.blind_spots()})
    all.insert(all.end(), spots.begin(), spots.end());
  if (stands_by) all.insert(all.end(), kStandbyBlindSpots.begin(), kStandbyBlindSpots.end());
  return all;
}

// Finding that its module is not loaded costs more than all the other chores, and loading it makes a uevent.
bool AttachedNode::has_ipsec_policies(Time now) {
  const std::string uevents = uevent_count();
  const Duration allowed_age = !uevents.empty() && uevents == uevents_without_ipsec ? 30s : 500ms;
  const auto policies = node.ipsec_policies(node.node_netns(), now - allowed_age);
  uevents_without_ipsec = policies ? "" : uevents;
  return !items(policies).empty();
}

void AttachedNode::update_devices(Time now) {
  const Topology& topology = node.topology(now);
  node.pods().watch(now, topology.read_at);
  // With no change, a device may have got a qdisc for the tc programs.
  if (topology.read_at == devices_read_at &&
      !is_new_period(devices_updated_at, now, tracer->state() == Tracer::State::standing_by ? 10s : 1s))
    return;
  devices_read_at = topology.read_at;
  devices_updated_at = now;
  std::vector<Link> links = topology.traced_links();
  for (Link& link : links) {
    if (link.kind == "wireguard") link.udp_port = node.wireguard_port(link.ifindex, now);
  }
  tracer->update_devices(links);
  if (!has_encryption) {
    has_encryption =
        any_of(links, [](const Link& link) { return link.kind == "wireguard"; }) || has_ipsec_policies(now);
    if (has_encryption) tracer->follow_encryption();
  }
  node.forget_old(now);
}

}  // namespace dnstrace
