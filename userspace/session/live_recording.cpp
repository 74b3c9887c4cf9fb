#include "session/live_recording.h"

#include <random>
#include <utility>

#include "base/version.h"
#include "dataplane/data_plane.h"
#include "kernel/host.h"

namespace dnstrace {

using recording::Recorder;

namespace {

// Each flush takes some room, and a tracer on standby runs for months.
constexpr Duration kStandbyFlushInterval = 2s;
constexpr Duration kHandOverTime = 500ms;

}  // namespace

Result<std::unique_ptr<LiveRecording>> LiveRecording::start(const Settings& settings, AttachedNode& attached,
                                                            ConsultedState& state) {
  std::random_device random;
  const Time now = monotonic_now();
  const auto open =
      settings.recording.is_history ? recording::PartWriter::open_history : recording::PartWriter::open;
  auto writer = open(settings.recording.path, settings.recording.most_bytes,
                     {.run = uint64_t{random()} << 32 | random(),
                      .node = settings.node_name,
                      .netns = settings.node_netns,
                      .boot = boot_id(),
                      .kernel = kernel_release(),
                      .program = program_version(),
                      .wall_offset = wall_clock_offset(),
                      .timeout = settings.verdicts.timeout,
                      .dns_ports = settings.capture.dns_ports,
                      .filtered = settings.selection.has_filters(),
                      .failures_only = settings.recording.failures_only,
                      .data_path = detect_data_path(attached.node, now),
                      .blind_spots = attached.blind_spots(),
                      .ignored = settings.selection.ignored,
                      .keeps_ending_answers = true,
                      .is_history = settings.recording.is_history});
  if (!writer) return writer.error();
  return std::unique_ptr<LiveRecording>(
      new LiveRecording(settings, attached, state, std::move(*writer), now));
}

LiveRecording::LiveRecording(const Settings& settings, AttachedNode& attached, ConsultedState& state,
                             recording::PartWriter writer, Time now)
    : settings_(settings),
      attached_(attached),
      state_(state),
      recorder_(std::move(writer), settings.recording.failures_only, progress(now)),
      flushed_at_(now) {
  take_inventory(now);
}

recording::Progress LiveRecording::progress(Time now) const {
  Pipeline& pipeline = *attached_.pipeline;
  return {.now = now,
          .wall_offset = wall_clock_offset(),
          .last_gap = std::max(pipeline.last_gap(), Time()),
          .lost_events = pipeline.lost_events(),
          .on_standby = pipeline.was_on_standby(now - kStandbyFlushInterval * 2, now)};
}

void LiveRecording::take_inventory(Time now) {
  LiveNode& node = attached_.node;
  inventory_at_ = now;
  topology_at_ = attached_.devices_read_at;
  recording::Inventory inventory{now, node.pod_addresses(node.node_netns(), now),
                                 names_of(node.pods().list())};
  for (const Link& link : node.topology(now).links) {
    // Every node has the addresses of a dummy device, such as kube-ipvs0 or nodelocaldns.
    if (link.kind == "dummy") continue;
    for (const Prefix& own : link.addresses) {
      if (own.address.reaches_others()) inventory.addresses.push_back(own.address);
    }
  }
  recorder_.set_inventory(inventory);
}

void LiveRecording::add(const Exchange& exchange, bool ends_incident) {
  recorder_.add(
      exchange,
      exchange.kind == Kind::connection ? recording::Purpose::evidence : recording::Purpose::settled,
      ends_incident);
  if (!exchange.failed()) return;
  for (const StateListing& listing : listings_.news_for(exchange, state_, monotonic_now()))
    recorder_.add_other(listing);
}

void LiveRecording::add_open(Time until) {
  // On standby the kernel keeps a query to itself until it is overdue, so the next call looks that far back.
  const Time all_known_until = until - settings_.capture.overdue - kHandOverTime;
  const Time next = attached_.pipeline->was_on_standby(all_known_until, until) ? all_known_until : until;
  for (const Exchange& exchange :
       attached_.pipeline->open_exchanges(std::exchange(open_until_, next), until)) {
    if (settings_.selection.includes(exchange)) recorder_.add(exchange, recording::Purpose::open);
  }
}

void LiveRecording::tick(Time seen) {
  const bool is_standing_by = attached_.tracer->state() == Tracer::State::standing_by;
  if (seen - flushed_at_ < (is_standing_by ? kStandbyFlushInterval : Recorder::kFlushInterval)) return;
  flushed_at_ = seen;
  // A pod gets its address and its name a little after its veth.
  const bool may_have_changed = topology_at_ != attached_.devices_read_at || seen - topology_at_ < 10s;
  if (seen - inventory_at_ >= (may_have_changed ? 1s : 30s)) take_inventory(seen);
  add_open(seen - Recorder::kOpenAfter);
  recorder_.flush(progress(seen));
}

Status LiveRecording::finish(const Summary& summary, Time now) {
  return recorder_.finish(progress(now), {now, summary.blind_spots, summary.advice, summary.command_status});
}

}  // namespace dnstrace
