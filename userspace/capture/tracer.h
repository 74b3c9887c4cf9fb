// Puts the hooks in the kernel and passes on what they see. Destroying it takes them all out.
#pragma once

#include "capture/decoder.h"
#include "capture/hook_set.h"
#include "capture/hop_table.h"
#include "capture/mapped_table.h"
#include "capture/paired_queries.h"
#include "capture/ring_drain.h"
#include "capture/tc_hooks.h"

namespace dnstrace {

class Tracer {
 public:
  // Without --standby it is always awake. The steps between take a while, and poll() makes them.
  enum class State : uint8_t { awake, dozing, standing_by, waking };

  // The hooks stay inert until go_live(). `node` is where the tc programs go, and must outlive the tracer.
  static Result<std::unique_ptr<Tracer>> start(const CaptureSettings& settings, const Netns& node);

  void update_devices(const std::vector<Link>& links);
  void go_live(EventSink& sink);
  // Attaches the hooks for WireGuard's and IPsec's outer packets, unless that has been done.
  void follow_encryption();
  // Follows the handshakes of the TCP connections that are opened in that namespace, or stops doing so.
  void follow_handshakes(NetnsId netns, bool wanted);
  void want_awake(bool wanted) { wants_awake_ = wanted; }
  // On standby, has the kernel pass on one good answer of each kind every few seconds.
  void want_samples(bool wanted) {
    if (paired_) paired_->want_samples(wanted);
  }
  State state() const { return state_; }
  // Also while it has yet to finish going to sleep.
  bool is_waking() const { return wants_awake_ && state_ != State::awake; }
  // Whether it has hooks to attach or detach, so that poll() should be called again at once.
  bool is_changing() const;
  // Of the queries that the kernel keeps to itself.
  bool has_pending_before(Time time) const { return paired_ && paired_->has_any_before(time); }
  void pause();
  // These two are for after pause(), if the caller cannot wait for the destructor.
  void detach_tc() { tc_.reset(); }
  void detach_by(Time deadline) { hooks_.detach_by(deadline); }
  // Passes on a bounded number of events and then a tick. Returns whether more are waiting. Call it again at
  // once if so, and otherwise a few times a second. `is_quiet` says that the sink has no exchange open.
  bool poll(bool is_quiet);
  // Whether so many events are waiting that some will soon be lost.
  bool is_far_behind() const { return drain_->backlog_bytes() > RingDrain::kMostBytes / 8 * 7; }

  const std::vector<HookStatus>& hooks() const { return hooks_.statuses(); }
  const TcHooks* tc() const { return tc_.get(); }
  bool has_drop_reasons() const { return plan_.config.has_drop_reason != 0; }
  bool reads_directly() const { return plan_.bytes_type != 0; }
  bool reads_pages() const { return plan_.config.vmemmap_base_symbol != 0; }
  // What it cannot see, in sentences.
  std::vector<std::string> blind_spots() const;

 private:
  Tracer(const CaptureSettings& settings, BpfObject::Plan plan, BpfObject maps,
         MappedTable<dt_table_hop> hop_places, HookSet hooks, const KernelTypes& types);

  Status start_tc(const Netns& node, bool has_tcx, const Status& programs);
  Status check_hooks() const;
  void refresh_symbols(const std::set<std::string>& modules);
  void watch_kernel(Time now);
  void attach_due_hooks();
  void report_skipped_hooks();
  void publish_state();
  void change_state(Time now);
  void update_tc(Time deadline);
  // Returns whether any query was passed on.
  bool read_paired_queries(Time now);
  void read_backlog();

  CaptureSettings settings_;
  BpfObject::Plan plan_;
  BpfObject maps_;  // and the first programs
  Decoder decoder_;
  HookSet hooks_;
  std::unique_ptr<TcHooks> tc_;
  std::string tc_problem_;
  std::unique_ptr<RingDrain> drain_;
  MappedTable<dt_table_hop> hop_places_;
  HopTable hops_{hop_places_.entries(), maps_.control().hops};
  std::optional<PairedQueries> paired_;
  State state_;
  bool wants_awake_;
  bool is_paused_ = false;
  std::vector<Link> links_;
  Time tallies_read_at_{};
  Time next_tick_{};
  EventSink* sink_ = nullptr;
  std::set<std::string> modules_;
  std::set<std::string> modules_with_symbols_;
  std::string uevents_;
  Time watched_at_{};
  uint64_t lost_records_ = 0;
  Time skips_read_at_{};
  Time skip_seen_at_ = Time::min();
};

}  // namespace dnstrace
