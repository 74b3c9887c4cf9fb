#include "replay/replay.h"

#include <fmt/core.h>

#include "recording/outline.h"
#include "replay/joined_verdict.h"

namespace dnstrace {
namespace {

constexpr size_t kMostPods = 65536;
// Each run's ids get a range of their own.
constexpr RecordId kIdsOfRun = 1000000000000;
// Answers that come faster say nothing more of when an incident ended, and each has to wait in memory.
constexpr Duration kBetweenLikeAnswers = 10ms;
constexpr Duration kTickInterval = 250ms;
// For one node's clock against another's.
constexpr Duration kSlack = 1s;

Duration longest_timeout(const std::vector<Run>& runs) {
  Duration timeout{};
  for (const Run& run : runs) timeout = std::max(timeout, run.header.timeout);
  return std::min<Duration>(timeout, 1h);
}

}  // namespace

class Replay::Source final : public RunListener {
 public:
  Source(Replay& replay, const Run& own, size_t index)
      : run(own), reader(own, *this), replay_(replay), index_(index) {}

  // Several runs are all put on the first one's clock.
  Duration wall_offset() const {
    if (replay_.joiner_)
      return replay_.joiner_->common_offset(index_) + replay_.sources_.front()->run.header.wall_offset;
    return reader.progress().now == Time() ? run.header.wall_offset : reader.progress().wall_offset;
  }

  const Run& run;
  RunReader reader;

 private:
  void renumber(RecordId& id) const { id += index_ * kIdsOfRun; }

  void adopt(NodeChange& change) const {
    change.node = run.name;
    renumber(change.id);
  }

  void adopt(Exchange& exchange) const {
    exchange.nodes = {run.name};
    if (!replay_.joiner_) return;
    renumber(exchange.id);
    if (exchange.retry_of) renumber(*exchange.retry_of);
    for (RecordId& id : exchange.caused_by) renumber(id);
    for (NodeChange& change : exchange.changes) adopt(change);
    if (!replay_.has_several_nodes_) return;
    for (Place& place : exchange.places)
      place.label = place.label == "node" ? run.name : place.label + " on " + run.name;
  }

  recording::Detail detail_for(const Exchange& healthy) const override {
    const ReplaySettings& settings = replay_.settings_;
    const bool needs_path = settings.all || !settings.selection.namespace_names.empty() ||
                            (replay_.joiner_ && replay_.joiner_->may_bear_on_failure(healthy));
    if (!needs_path) return recording::Detail::result;
    return settings.frames ? recording::Detail::frames : recording::Detail::path;
  }

  void on_exchange(Exchange&& exchange, bool counts) override {
    adopt(exchange);
    if (replay_.joiner_) {
      // It may be held for many seconds.
      if (!replay_.settings_.frames) exchange.frames = std::vector<Frame>();
      const bool is_shown = replay_.settings_.all || exchange.failed() || exchange.arrival() != nullptr;
      if (!is_shown && !exchange.hops.empty()) exchange = recording::outline_of(std::move(exchange));
      replay_.joiner_->add(index_, std::move(exchange), counts);
    } else if (counts) {
      replay_.report(index_, std::move(exchange));
    }
  }

  void on_progress(const recording::Progress& progress) override {
    const Time now = progress.now + wall_offset();
    for (HealthyTotals totals : progress.left_out) {
      replay_.summary_.has_other_causes |=
          replay_.settings_.window.contains(now) && !replay_.settings_.selection.causes.empty();
      if (!replay_.settings_.window.contains(now)) break;
      // Their own nodes have counted them.
      if (replay_.has_several_nodes_ && totals.from_other_nodes) continue;
      replay_.left_out_ += totals.count;
      if (replay_.settings_.selection.has_filters()) continue;
      if (const auto& names = replay_.settings_.cluster_names; names && totals.pod.empty())
        totals.pod = names->name_at(totals.backend.address, ClusterNames::Owner::pod);
      replay_.summary_.add(totals);
      replay_.output_.answers(now, totals.count);
    }
    if (!replay_.joiner_) replay_.tick(now);
  }

  void on_inventory(const recording::Inventory& inventory) override {
    if (replay_.pods_.size() < kMostPods) replay_.pods_.insert(inventory.pods.begin(), inventory.pods.end());
  }

  void on_change(NodeChange&& change) override {
    adopt(change);
    shift(change, wall_offset());
    replay_.at(change.time, change.detail.size() + sizeof(change), [&replay = replay_, change] {
      replay.incidents_.add(change);
      if (replay.settings_.window.contains(change.time)) replay.output_.change(change);
    });
  }

  void on_recovery(Recovery&& recovery) override {
    adopt(recovery.failure);
    recovery.time += wall_offset();
    for (NodeChange& change : recovery.changes) {
      adopt(change);
      shift(change, wall_offset());
    }
    const ReplaySettings& settings = replay_.settings_;
    if (settings.cluster_names) settings.cluster_names->name_ends(recovery.failure);
    const bool is_shown = settings.selection.includes(recovery) && settings.window.contains(recovery.time) &&
                          !is_ignored(recovery.failure, run.header.ignored);
    const bool stands_for_answer = run.header.failures_only && !run.header.keeps_ending_answers;
    // As in a live trace, it comes after the last of its failures.
    replay_.at(recovery.time + replay_.timeout_ + kSlack + kGrace, recording::size_of(recovery.failure),
               [&replay = replay_, recovery, is_shown, stands_for_answer] {
                 replay.incidents_.add(recovery, stands_for_answer);
                 if (is_shown) replay.output_.recovery(recovery);
               });
  }

  void on_state(StateListing&& listing) override {
    listing.node = run.name;
    listing.time += wall_offset();
    if (!replay_.settings_.window.contains(listing.time)) return;
    size_t size = sizeof(listing);
    for (const std::string& line : listing.lines) size += sizeof(std::string) + line.size();
    replay_.at(listing.time, size, [&replay = replay_, listing] { replay.output_.state(listing); });
  }

  Replay& replay_;
  size_t index_;
};

Replay::Replay(const std::vector<Run>& runs, const ReplaySettings& settings, const Output& output)
    : settings_(settings), output_(output), timeout_(longest_timeout(runs)) {
  summary_.expect(settings.selection.expected);
  has_several_nodes_ = any_of(runs, [&](const Run& run) { return !run.is_same_node_as(runs.front()); });
  if (runs.size() > 1)
    joiner_.emplace(runs, settings.most_skew,
                    [this](size_t run, Exchange&& exchange) { report(run, std::move(exchange)); });
  for (const Run& run : runs) sources_.push_back(std::make_unique<Source>(*this, run, sources_.size()));
}

Replay::~Replay() = default;

void Replay::at(Time due, size_t size, std::function<void()> action) {
  joiner_ ? in_order_.add(due, size, std::move(action)) : action();
}

void Replay::tick(Time now) {
  ticked_at_ = now;
  for (const Incident& incident : incidents_.take_news(now, false)) output_.incident(incident);
  output_.tick(now);
}

void Replay::catch_up(Time now) {
  while (in_order_.has_any_due(now)) {
    if (const Time due = in_order_.next_due(); due - ticked_at_ >= kTickInterval) tick(due);
    in_order_.run_first();
  }
  if (now != Time::max() && now - ticked_at_ >= kTickInterval) tick(now);
}

void Replay::mark_ignored(size_t run, Exchange& exchange) const {
  exchange.ignored |= is_ignored(exchange, settings_.selection.ignored);
  for (const auto& source : sources_) {
    const bool saw_it =
        source == sources_[run] || (exchange.nodes.size() > 1 && holds(exchange.nodes, source->run.name));
    exchange.ignored |= saw_it && is_ignored(exchange, source->run.header.ignored);
  }
}

void Replay::pass_on_answer(const Exchange& exchange, Duration wall_offset) {
  Request request = Request::of(exchange);
  request.time += wall_offset;
  if (joiner_) {
    if (!joiner_->may_have_failed(request.flow)) return;
    const uint64_t kind = request.flow + request.backend * 3 + request.question * 5;
    auto& [last_kind, last_time] = last_answers_[kind % last_answers_.size()];
    if (kind == last_kind && std::chrono::abs(request.time - last_time) < kBetweenLikeAnswers) return;
    last_kind = kind;
    last_time = request.time;
  }
  at(request.time, sizeof(request), [this, request] { incidents_.add_answer(request); });
}

void Replay::report(size_t run, Exchange&& exchange) {
  const Duration wall_offset = sources_[run]->wall_offset();
  if (settings_.cluster_names) settings_.cluster_names->name(exchange);
  const bool is_in_window = settings_.window.contains(exchange.start + wall_offset);
  const bool counts = is_in_window && settings_.selection.includes(exchange);
  const bool is_connection = exchange.kind == Kind::connection;
  if (exchange.failed()) mark_ignored(run, exchange);
  if (counts) {
    summary_.add(exchange);
  } else if (is_in_window && !settings_.selection.causes.empty() && !is_connection &&
             settings_.selection.includes_any_cause(exchange)) {
    summary_.add_of_other_cause(exchange);
  }
  if (exchange.is_answered()) pass_on_answer(exchange, wall_offset);
  if (!exchange.failed() && (!counts || !settings_.all || is_connection)) {
    if (counts && !is_connection && exchange.is_answered()) output_.answers(exchange.start + wall_offset, 1);
    return;
  }
  shift(exchange, wall_offset);
  // Its root began before it ended.
  const Time due = exchange.has_root() ? exchange.end + kSlack : exchange.start;
  const size_t size = recording::size_of(exchange);
  at(due, size, [this, own = std::move(exchange), counts, is_connection]() mutable {
    if (own.failed()) incidents_.add_failure(own, counts && !is_connection);
    if (counts) output_.exchange(own);
  });
}

// The run that is furthest behind goes next.
bool Replay::step() {
  Source* next = nullptr;
  Time earliest = Time::max();
  for (size_t i = 0; i < sources_.size(); i++) {
    const RunReader& reader = sources_[i]->reader;
    const Time now = joiner_ ? joiner_->common_time(i, reader.progress().now) : reader.progress().now;
    if (reader.has_ended() || now >= earliest) continue;
    next = sources_[i].get();
    earliest = now;
  }
  if (joiner_) {
    joiner_->advance(earliest);
    const Duration wall_offset = sources_.front()->run.header.wall_offset;
    catch_up(next == nullptr ? Time::max() : earliest + wall_offset - joiner_->longest_hold());
  }
  if (next == nullptr) {
    sum_up();
    return false;
  }
  next->reader.read_block();
  return true;
}

std::vector<std::string> Replay::times_without_tracer(const Source& source) const {
  // A running tracer's latest records may still be on their way here.
  constexpr Duration kStillRunning = 3min;
  const auto start_of = [](const Source& each) {
    return each.reader.first_progress().now + each.wall_offset();
  };
  const Window& window = settings_.window;
  const Time start = start_of(source);
  const Time end = source.reader.progress().now + source.wall_offset();
  bool is_first = true;
  std::optional<Time> next;
  for (const auto& other : sources_) {
    if (!other->run.is_same_node_as(source.run)) continue;
    is_first &= start_of(*other) >= start;
    if (start_of(*other) > start) next = std::min(next.value_or(Time::max()), start_of(*other));
  }
  const bool was_stopped = source.reader.ending().has_value();
  std::vector<std::string> times;
  if (is_first && window.since != Time::min() && window.since < start)
    times.push_back(fmt::format("the time before {}, where its history begins", rfc3339(start)));
  if (next && *next >= window.since && end <= window.until)
    times.push_back(fmt::format("from {} to {}, when dnstrace did not run or could not write", rfc3339(end),
                                rfc3339(*next)));
  if (!next && end < window.until && end + kStillRunning < monotonic_now() + wall_clock_offset())
    times.push_back(fmt::format(
        "the time after {}, where its history ends{}", rfc3339(end),
        was_stopped
            ? ""
            : " abruptly: its tracer was killed, the disk was full, or this is a copy made while it ran"));
  return times;
}

void Replay::sum_up() {
  Time start = Time::max();
  for (const auto& source : sources_) {
    const RunReader& reader = source->reader;
    const recording::Progress& first = reader.first_progress();
    const recording::Progress& last = reader.progress();
    // On a full disk, a run's first part begins late.
    const bool has_start = source->run.parts.begin()->first == 0;
    const recording::Header& header = source->run.header;
    const recording::Ending ending =
        reader.ending().value_or(recording::Ending{last.now, header.blind_spots});
    const std::string prefix = has_several_nodes_ ? source->run.name + ": " : "";
    const auto not_seen = [&](const std::string& words) { add_once(summary_.blind_spots, prefix + words); };
    end_ = std::max(end_, ending.now + source->wall_offset());
    if (first.now != Time()) start = std::min(start, first.now + source->wall_offset());
    summary_.lost_events += last.lost_events - (has_start ? 0 : first.lost_events);
    for (const std::string& spot : ending.blind_spots)
      holds(kStandbyBlindSpots, spot) ? static_cast<void>(add_once(summary_.blind_spots, spot))
                                      : not_seen(spot);
    for (const std::string& advice : ending.advice) add_once(summary_.advice, prefix + advice);
    if (summary_.command_status.value_or(0) == 0 && ending.command_status)
      summary_.command_status = ending.command_status;

    const uint64_t unrecorded = last.unrecorded - (has_start ? 0 : first.unrecorded);
    if (unrecorded > 0)
      not_seen(counted(unrecorded, "exchange", "exchanges") + " that the disk was too slow or too full for");
    if (header.filtered) not_seen("what the filters of the recording left out");
    if (!has_start) not_seen("the start of the recording, which is in older parts");
    if (reader.has_hole()) not_seen("some of the recording, between two of its parts");
    const bool lacks_end = !reader.ending() && !header.is_history;
    if (lacks_end) not_seen("the end of the recording");
    if (header.is_history) {
      for (const std::string& words : times_without_tracer(*source)) not_seen(words);
    }
    for (const Error& error : reader.errors()) not_seen("the rest of a file: " + error.message);
    summary_.is_partial |= unrecorded > 0 || reader.has_hole() || lacks_end || !reader.errors().empty();
    errors_.insert(errors_.end(), reader.errors().begin(), reader.errors().end());
    warnings_.insert(warnings_.end(), reader.warnings().begin(), reader.warnings().end());
  }
  for (const Incident& incident : incidents_.take_news(end_, true)) output_.incident(incident);
  incidents_.fill(summary_);
  // Without their answers, they would all look dead.
  if (!settings_.selection.causes.empty()) summary_.backends.clear();
  const Window& window = settings_.window;
  start = std::min(start, end_);
  if (window.since > end_ || window.until < start)
    warnings_.push_back(fmt::format("--since and --until leave nothing, as the recording runs from {} to {}",
                                    rfc3339(start), rfc3339(end_)));
  end_ = std::clamp(window.until, start, end_);
  summary_.elapsed = end_ - std::clamp(window.since, start, end_);
  if (settings_.cluster_names) {
    for (std::string& advice : summary_.advice) advice = settings_.cluster_names->with_names(advice);
  }
  if (left_out_ > 0 && (settings_.all || settings_.selection.has_filters())) {
    summary_.blind_spots.push_back(counted(left_out_, "healthy exchange", "healthy exchanges") +
                                   ", of which a failures-only recording has only the totals");
  }
  for (std::string& remark : joiner_ ? joiner_->remarks() : std::vector<std::string>())
    summary_.advice.push_back(std::move(remark));
}

}  // namespace dnstrace
