#include "capture/tracer.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "base/log.h"
#include "capture/ports.h"
#include "capture/symbol_lookup.h"
#include "kernel/host.h"

namespace dnstrace {
namespace {

constexpr size_t kBatchesPerPoll = 16;
// The hop table then takes about as much memory as the ring, up to the default size of that.
constexpr uint32_t kRingBytesPerTableHop = 128;
constexpr uint32_t kMostTableHops = 32768;
// A record that one CPU has begun holds back those that others have finished.
constexpr Duration kLateRecords = 20ms;
// For attaching and detaching, between two looks at the events.
constexpr Duration kSlice = 50ms;
// A large node's later devices get their tc hooks once the trace is running.
constexpr Duration kTcTimeAtStart = 1s;
constexpr Duration kTallyInterval = 1s;
// A skipped hook casts doubt on all since the last reading, so readings are rare only while skips are.
constexpr Duration kQuietSkipInterval = 1s;
constexpr Duration kSkipsStayLikely = 10min;
constexpr Duration kStandbyWatchInterval = 10s;
constexpr std::string_view kPageArray = "vmemmap_base";
constexpr std::string_view kDirectMap = "page_offset_base";
const std::string kTcIngress = "dnstrace_in";
const std::string kTcEgress = "dnstrace_out";

std::unique_ptr<KernelSymbols> find_symbols(const CaptureSettings& settings) {
  if (auto lookup = settings.without.contains(std::string(kSymbolLookup)) ? nullptr : start_symbol_lookup())
    return lookup;
  std::set<std::string_view> wanted{kPageArray, kDirectMap};
  for (const Hook& hook : all_hooks()) wanted.insert({hook.name, hook.module.symbol});
  wanted.erase("");
  return std::make_unique<SymbolTable>(wanted);
}

dt_config config_for(const CaptureSettings& settings, const KernelTypes& types) {
  static_assert(CaptureSettings::kMostProbeTargets == DT_MAX_PROBE_TARGETS);
  constexpr uint32_t kSpareTicks = 3;
  dt_config config{.wake_bytes = settings.ring_bytes / 4,
                   .flow_ticks = static_cast<uint32_t>(settings.timeout / 1s) + kSpareTicks,
                   .has_drop_reason = types.tracepoint_arity("kfree_skb") >= 3,
                   .wants_headers = settings.headers,
                   .wants_stacks = settings.stacks,
                   .may_stand_by = settings.standby,
                   .pairs_queries = settings.pairs_queries,
                   .overdue_ns = static_cast<uint32_t>(settings.overdue.count())};
  for (const auto& [number, name] : types.drop_reasons()) {
    if (name == "NOT_SPECIFIED") config.unspecified_reason = number;
  }
  for (const Endpoint& endpoint : settings.probe_targets) {
    if (config.probe_target_count == DT_MAX_PROBE_TARGETS) break;
    dt_probe_target& target = config.probe_targets[config.probe_target_count++];
    std::memcpy(&target.address, endpoint.address.bytes().data(), endpoint.address.bytes().size());
    target.port = htons(endpoint.port);
    target.ipv6 = endpoint.address.is_ipv6();
  }
  return config;
}

void allow_page_reading(const KernelSymbols& symbols, dt_config& config) {
  if (symbols.address_of(kDirectMap) == 0) return;
  config.vmemmap_base_symbol = symbols.address_of(kPageArray);
  config.page_offset_base_symbol = symbols.address_of(kDirectMap);
}

void allow_direct_reading(const CaptureSettings& settings, const KernelTypes& types, BpfObject::Plan& plan) {
  if (!settings.btf_file.empty() || settings.without.contains(std::string(kDirectReading))) return;
  if (const auto cast = types.function("bpf_rdonly_cast", "")) {
    plan.cast_function = cast->type_id;
    plan.bytes_type = types.struct_id("new_utsname");
    plan.config.hop_table_mask = std::min(settings.ring_bytes / kRingBytesPerTableHop, kMostTableHops) - 1;
    plan.has_standby_tick = settings.standby && settings.probe_targets.empty();
  }
}

// Loads the hooks' and the tc programs with the maps, since each object costs a reading of the kernel's
// types. If that fails, the tc programs alone show whether this kernel lets memory be read directly.
Result<BpfObject> load_first(BpfObject::Plan& plan, std::set<std::string> programs) {
  programs.insert({kTcIngress, kTcEgress});
  if (auto all = BpfObject::load(plan, programs, nullptr)) return all;
  auto loaded = BpfObject::load(plan, {kTcIngress, kTcEgress}, nullptr);
  if (loaded || plan.bytes_type == 0) return loaded;
  plan.config.hop_table_mask = plan.cast_function = plan.bytes_type = 0;
  plan.has_standby_tick = false;
  return BpfObject::load(plan, {kTcIngress, kTcEgress}, nullptr);
}

}  // namespace

Tracer::Tracer(const CaptureSettings& settings, BpfObject::Plan plan, BpfObject maps,
               MappedTable<dt_table_hop> hop_places, HookSet hooks, const KernelTypes& types)
    : settings_(settings),
      plan_(std::move(plan)),
      maps_(std::move(maps)),
      decoder_(types.drop_reasons()),
      hooks_(std::move(hooks)),
      hop_places_(std::move(hop_places)),
      state_(settings.standby ? State::standing_by : State::awake),
      wants_awake_(!settings.standby) {}

Result<std::unique_ptr<Tracer>> Tracer::start(const CaptureSettings& settings, const Netns& node) {
  route_libbpf_messages();
  if (const Status status = KernelTypes::are_present(settings.btf_file); !status) return status.error();
  std::set<std::string> modules = loaded_modules();
  auto types = KernelTypes::load(settings.btf_file);
  if (!types) return types.error();
  if (!types->has_struct("bpf_ringbuf"))
    return Error{"this kernel has no BPF ring buffer; tracing needs Linux 5.10"};

  if (is_locked_down()) {
    return Error{
        "the kernel is locked down in confidentiality mode (see /sys/kernel/security/lockdown), which keeps "
        "BPF "
        "from reading its memory; tracing needs a boot with lockdown=integrity or none"};
  }
  BpfObject::Plan plan{config_for(settings, *types), settings.btf_file, settings.ring_bytes};
  plan.config.node_netns = node.inode();
  std::unique_ptr<KernelSymbols> symbols = find_symbols(settings);
  if (!settings.without.contains(std::string(kPageReading))) allow_page_reading(*symbols, plan.config);
  allow_direct_reading(settings, *types, plan);
  HookSet hooks(settings);
  hooks.notice_programs();
  auto maps = load_first(plan, hooks.choose_forms(*types, *symbols, modules, plan));
  const Status tc_programs = maps ? Status() : maps.error();
  if (!maps) maps = BpfObject::load(plan, {}, nullptr);
  if (!maps) return Error{maps.error().message + " (--verbose shows why)"};
  set_ports(maps->control(), settings.dns_ports);
  if (plan.has_standby_tick) watch_look_alikes(maps->control());

  auto hop_places = MappedTable<dt_table_hop>::map(maps->hop_table_fd(), plan.hop_table_size());
  if (!hop_places) return hop_places.error();
  std::unique_ptr<Tracer> tracer(
      new Tracer(settings, plan, std::move(*maps), std::move(*hop_places), std::move(hooks), *types));
  auto drain = RingDrain::start(tracer->maps_.ring_fd(), tracer->maps_.control());
  if (!drain) return drain.error();
  tracer->drain_ = std::move(*drain);
  if (settings.pairs_queries) {
    auto paired = PairedQueries::map(tracer->maps_, settings);
    if (!paired) return paired.error();
    tracer->paired_ = std::move(*paired);
  }

  const HookSet::Loader loader{tracer->plan_, tracer->maps_};
  if (const Status status = tracer->hooks_.attach_extra_hooks(loader, *types, *symbols); !status)
    return status.error();
  tracer->hooks_.attach_chosen(loader);
  if (const Status status = tracer->check_hooks(); !status) {
    if (!tracer->reads_directly()) return status.error();
    // A verifier may allow tc programs what it refuses to hooks.
    tracer.reset();
    CaptureSettings indirect = settings;
    indirect.without.emplace(kDirectReading);
    return start(indirect, node);
  }
  if (const Status status = tracer->start_tc(node, types->has_struct("tcx_link"), tc_programs); !status) {
    if (settings.tc != TcMode::automatic && settings.tc != TcMode::off) return status.error();
    tracer->tc_problem_ = status.error().message;
  }
  tracer->decoder_.set_symbols(std::move(symbols));
  tracer->modules_with_symbols_ = tracer->modules_ = std::move(modules);
  return tracer;
}

// With no function hooked at all there is too little to go on.
Status Tracer::check_hooks() const {
  for (const HookStatus& status : hooks()) {
    const Hook& hook = *status.hook;
    // With one end unseen, every query would seem to be lost, or none would be seen.
    const bool is_needed = hook.on_standby && hook.module.name.empty() && hook.step != Step::hook;
    if (settings_.standby && is_needed && status.state == HookStatus::State::missing)
      return Error{
          fmt::format("--standby needs a hook on {} ({}; --verbose shows why)", hook.name, status.problem)};
  }
  std::string problem;
  for (const HookStatus& status : hooks()) {
    if (status.hook->type == Hook::Type::tracepoint) continue;
    if (status.state == HookStatus::State::typed) return {};
    if (status.state == HookStatus::State::plain && settings_.attach != AttachMode::fentry) return {};
    if (problem.empty() && !status.problem.empty())
      problem = fmt::format("{}: {}", status.hook->name, status.problem);
  }
  return Error{fmt::format("no kernel function could be hooked{} ({}; --verbose shows why)",
                           settings_.attach == AttachMode::fentry ? " with fentry" : "", problem)};
}

Status Tracer::start_tc(const Netns& node, bool has_tcx, const Status& programs) {
  auto clsact = Clsact::open(node);
  if (!clsact) return clsact.error();
  clsact->clear_leftovers();
  if (settings_.tc == TcMode::off) return Error{"--tc off"};

  if (settings_.tc == TcMode::tcx && !has_tcx)
    return Error{"this kernel has no tcx; use --tc auto or --tc clsact"};
  if (!programs) return programs;
  tc_ = std::make_unique<TcHooks>(
      node, std::move(*clsact), settings_.tc == TcMode::automatic && has_tcx ? TcMode::tcx : settings_.tc,
      TcHooks::Programs{maps_.program_fd(kTcIngress), maps_.program_fd(kTcEgress)});
  return {};
}

void Tracer::update_devices(const std::vector<Link>& links) {
  for (const Link& link : links) {
    for (const TunnelType& type : kTunnelTypes) {
      if (link.kind == type.name) use_tunnel_port(maps_.control(), link.udp_port, type);
    }
  }
  links_ = links;
  // Without page reading, a verdict may need them.
  update_tc(!reads_pages() && !settings_.standby
                ? Time::max()
                : monotonic_now() + (sink_ == nullptr ? kTcTimeAtStart : kSlice));
}

void Tracer::update_tc(Time deadline) {
  if (tc_) tc_->update(state_ == State::awake ? links_ : std::vector<Link>(), deadline);
}

bool Tracer::is_changing() const {
  return state_ != (wants_awake_ ? State::awake : State::standing_by) || (tc_ && tc_->is_behind());
}

void Tracer::publish_state() {
  dt_control& control = maps_.control();
  const bool stands_by = state_ == State::standing_by;
  std::atomic_ref(control.standby_tick).store(stands_by ? control.tick + 1 : 0);
  std::atomic_ref(control.standing_by).store(stands_by ? 1 : 0);
}

// The sockets' hooks report every query for as long as any hook on the path does.
void Tracer::change_state(Time now) {
  const auto set_path_hooked = [this](bool hooked) {
    std::atomic_ref(maps_.control().path_hooked_at)
        .store(hooked ? monotonic_now().time_since_epoch() / 1ns : 0);
    sink_->on_path_hooked(hooked, monotonic_now());
  };
  switch (state_) {
    case State::standing_by:
      if (!wants_awake_) return;
      state_ = State::waking;
      publish_state();
      watch_kernel(now);
      return;
    case State::waking:
      if (!hooks_.attach_path(now + kSlice)) return;

      state_ = State::awake;
      sink_->on_coverage(hooks_.coverage());
      set_path_hooked(true);
      update_tc(now + kSlice);
      return;
    case State::awake:
      if (wants_awake_) return;
      state_ = State::dozing;
      set_path_hooked(false);
      update_tc(now + kSlice);
      return;
    case State::dozing:
      if (!hooks_.detach_path(now + kSlice)) return;
      state_ = State::standing_by;
      publish_state();
      if (!hooks_.has_path_loaded()) attach_due_hooks();
      malloc_trim(0);
      return;
  }
}

bool Tracer::read_paired_queries(Time now) {
  if (!paired_) return false;
  const bool has_passed_any =
      is_paused_ ? paired_->pass_on_all(now, *sink_) : paired_->pass_on_overdue(now, *sink_);
  if (is_paused_ || now - tallies_read_at_ >= kTallyInterval)
    paired_->pass_on_tallies(std::exchange(tallies_read_at_, now), now, *sink_);
  return has_passed_any;
}

void Tracer::go_live(EventSink& sink) {
  sink_ = &sink;
  decoder_.refresh_symbols = [this] { refresh_symbols(loaded_modules()); };
  sink.on_coverage(hooks_.coverage());
  hooks_.take_skipped();
  next_tick_ = tallies_read_at_ = skips_read_at_ = monotonic_now();
  if (settings_.standby) {
    sink.on_path_hooked(false, Time::min());
    publish_state();
    malloc_trim(0);
  }
  std::atomic_ref(maps_.control().live).store(1);
}

void Tracer::follow_handshakes(NetnsId netns, bool wanted) {
  const std::atomic_ref slot(maps_.control().dns_pods[netns % DT_DNS_POD_SLOTS]);
  if (wanted || slot.load() == netns) slot.store(wanted ? netns : 0);
}

void Tracer::pause() {
  is_paused_ = true;
  std::atomic_ref(maps_.control().live).store(0);
}

// The kernel only counts them, so the time is known as well as the counts are read.
void Tracer::report_skipped_hooks() {
  const Time from = std::exchange(skips_read_at_, monotonic_now());
  for (const HookRole role : hooks_.take_skipped()) {
    skip_seen_at_ = monotonic_now();
    sink_->on_skipped_hook(role, from, skip_seen_at_);
  }
}

// Modules that load later bring hooks, and places where packets are dropped.
void Tracer::refresh_symbols(const std::set<std::string>& modules) {
  if (std::exchange(modules_with_symbols_, modules) != modules) decoder_.set_symbols(find_symbols(settings_));
}

void Tracer::watch_kernel(Time now) {
  watched_at_ = now;
  const std::string uevents = uevent_count();
  const bool may_differ = std::exchange(uevents_, uevents) != uevents || uevents.empty();
  const bool has_new_hooks = hooks_.notice_programs();
  if (!may_differ && !has_new_hooks) return;
  std::set<std::string> modules = loaded_modules();
  if (modules == modules_ && !has_new_hooks) return;
  modules_ = std::move(modules);
  refresh_symbols(modules_);
  if (has_new_hooks || hooks_.awaits_any_of(modules_)) attach_due_hooks();
}

void Tracer::follow_encryption() {
  if (!hooks_.notice(Feature::encryption)) return;
  modules_ = loaded_modules();
  refresh_symbols(modules_);
  attach_due_hooks();
}

void Tracer::attach_due_hooks() {
  // The types go before the load. libbpf reads a copy of its own, and the two would be the peak of memory.
  if (const auto types = KernelTypes::load(settings_.btf_file)) {
    hooks_.choose_forms(*types, decoder_.symbols(), modules_, plan_);
  } else {
    log::warn(types.error().message);
    hooks_.give_up_due(modules_, types.error().message);
  }
  hooks_.attach_chosen({plan_, maps_});
  if (state_ == State::awake) hooks_.attach_path(Time::max());
  if (sink_ == nullptr) return;
  Coverage coverage = hooks_.coverage();
  coverage.modules_since = monotonic_now();
  sink_->on_coverage(coverage);
}

void Tracer::read_backlog() {
  for (size_t i = 0; i < kBatchesPerPoll; i++) {
    const std::optional<RingDrain::Batch> batch = drain_->take();
    if (!batch) break;
    // Losses go first, since the events that follow may settle exchanges.
    if (batch->lost_records > lost_records_)
      sink_->on_loss(batch->counted_at,
                     batch->lost_records - std::exchange(lost_records_, batch->lost_records));
    batch->for_each_record([&](Bytes record) { hops_.pass_on(record, decoder_, *sink_); });
  }
}

bool Tracer::poll(bool is_quiet) {
  const Time now = monotonic_now();
  if (now >= next_tick_) {
    next_tick_ = now + 1s;
    std::atomic_ref(maps_.control().tick).fetch_add(1);
    publish_state();
  }
  if (is_new_period(watched_at_, now, state_ == State::standing_by ? kStandbyWatchInterval : 1s))
    watch_kernel(now);
  if (!is_paused_) {
    if (tc_ && tc_->is_behind()) update_tc(now + kSlice);
    change_state(monotonic_now());
  }
  const Time started = monotonic_now();
  // Ahead of the ring, where the kernel puts the same queries again if more happens to them.
  const bool has_overdue = read_paired_queries(started);
  const uint64_t table_hops = hops_.written();
  const bool emptied = drain_->refill();
  // The table's last hops must not overtake a record that one CPU still holds back in the ring.
  const bool is_held_back = hops_.has_unread(table_hops) && !drain_->is_ring_empty();
  if (!is_quiet || has_overdue || drain_->backlog_bytes() > 0 || started - kSkipsStayLikely < skip_seen_at_ ||
      started - skips_read_at_ >= kQuietSkipInterval)
    report_skipped_hooks();
  read_backlog();
  const bool more = !emptied || drain_->backlog_bytes() > 0;
  if (!more && !is_held_back) hops_.pass_on(table_hops, decoder_, *sink_);
  const bool is_behind = more || hops_.has_unread(table_hops);
  sink_->on_tick((is_behind ? std::min(decoder_.latest_time(), started) : started) - kLateRecords);
  // After a pause there is no next round to read the rest.
  return is_paused_ ? is_behind : more;
}

std::vector<std::string> Tracer::blind_spots() const {
  constexpr size_t kMostDevicesNamed = 3;
  std::vector<std::string> spots;
  for (const HookStatus& status : hooks()) {
    if (status.state != HookStatus::State::missing) continue;
    spots.push_back(
        fmt::format("{}: {} is not hooked ({})", status.hook->shows, status.hook->name, status.problem));
  }
  if (const uint64_t displaced = std::atomic_ref(maps_.control().displaced_packets).load()) {
    spots.push_back(fmt::format("the rest of the way of {}: too many waited in the kernel at once",
                                counted(displaced, "packet", "packets")));
  }
  if (settings_.standby && hooks_.coverage().may_skip_deliveries)
    spots.emplace_back(
        "on standby, a packet that comes to its socket while another kprobe runs: the kernel skips the hook");
  if (!has_drop_reasons())
    spots.emplace_back("drop reasons: this kernel gives none, so only the function is named");
  if (!decoder_.symbols().has_addresses()) {
    spots.emplace_back(
        "the function that drops a packet: /proc/kallsyms hides addresses (kernel.kptr_restrict)");
  }
  if (settings_.stacks && !decoder_.symbols().has_addresses())
    spots.emplace_back("stacks, for the same reason");
  if (!may_enter_namespaces()) {
    spots.emplace_back(
        "pods' rules, routes and sockets: they need CAP_SYS_ADMIN, CAP_SYS_PTRACE and CAP_NET_ADMIN");
  }
  const std::string_view without_tc = reads_pages() ? "tc crossings" : "tc crossings and TCP payloads";
  if (!tc_) {
    spots.push_back(fmt::format("{} on every device ({})", without_tc, tc_problem_));
    return spots;
  }
  if (!reads_pages() && settings_.standby)
    spots.emplace_back("TCP payloads while it stands by, and so the rcodes and statuses in them");
  if (!reads_pages() && settings_.standby && tc_->needs_qdiscs())
    spots.emplace_back(
        "TCP payloads when it is awake too, on devices without a qdisc (--tc clsact adds one)");
  if (!reads_pages()) {
    spots.emplace_back(
        "TCP payloads that cross no device with a tc hook, as on loopback, and datagrams that a card leaves "
        "in pages");
  }
  for (auto& [problem, names] : tc_->skipped(!reads_pages())) {
    const size_t more = names.size() - std::min(names.size(), kMostDevicesNamed);
    names.resize(names.size() - more);
    spots.push_back(fmt::format("{} on {}{} ({})", without_tc, join(names, ", "),
                                more > 0 ? fmt::format(" and {} more", more) : "", problem));
  }
  return spots;
}

}  // namespace dnstrace
