#include "replay/replay.h"

#include <fmt/core.h>

#include "recording/outline.h"
#include "replay/joined_verdict.h"

namespace dnstrace {
namespace {

constexpr size_t kMostPods = 65536;
// Each run's ids get a range of their own.
constexpr RecordId kIdsOfRun = 1000000000000;

}  // namespace

class Replay::Source final : public RunListener {
 public:
  Source(Replay& replay, const Run& own, size_t index)
      : run(own), reader(own, replay.needs_healthy_paths(), *this), replay_(replay), index_(index) {}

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
    for (Place& place : exchange.places)
      place.label = place.label == "node" ? run.name : place.label + " on " + run.name;
  }

  void on_exchange(Exchange&& exchange, bool counts) override {
    adopt(exchange);
    if (replay_.joiner_) {
      // It may be held for many seconds.
      if (!replay_.settings_.frames) exchange.frames = std::vector<Frame>();
      const bool is_shown = replay_.settings_.all || exchange.failed() || exchange.arrival() != nullptr;
      if (!is_shown) exchange = recording::outline_of(std::move(exchange));
      replay_.joiner_->add(index_, std::move(exchange), counts);
    } else if (counts) {
      replay_.report(index_, std::move(exchange));
    }
  }

  void on_progress(const recording::Progress& progress) override {
    for (const HealthyTotals& totals : progress.left_out) {
      replay_.left_out_ += totals.count;
      if (!replay_.settings_.selection.has_filters()) replay_.summary_.add(totals);
    }
    if (!replay_.joiner_) replay_.output_.tick(progress.now + wall_offset());
  }

  void on_inventory(const recording::Inventory& inventory) override {
    if (replay_.pods_.size() < kMostPods) replay_.pods_.insert(inventory.pods.begin(), inventory.pods.end());
  }

  void on_change(NodeChange&& change) override {
    adopt(change);
    change.time += wall_offset();
    replay_.output_.change(change);
  }

  void on_recovery(Recovery&& recovery) override {
    adopt(recovery.failure);
    recovery.time += wall_offset();
    for (NodeChange& change : recovery.changes) {
      adopt(change);
      change.time += wall_offset();
    }
    if (replay_.settings_.selection.includes(recovery) && !is_ignored(recovery.failure, run.header.ignored))
      replay_.output_.recovery(recovery);
  }

  void on_state(StateListing&& listing) override {
    listing.node = run.name;
    listing.time += wall_offset();
    replay_.output_.state(listing);
  }

  Replay& replay_;
  size_t index_;
};

Replay::Replay(const std::vector<Run>& runs, const ReplaySettings& settings, const Output& output)
    : settings_(settings), output_(output) {
  if (runs.size() > 1)
    joiner_.emplace(runs, settings.most_skew,
                    [this](size_t run, Exchange&& exchange) { report(run, std::move(exchange)); });
  for (const Run& run : runs) sources_.push_back(std::make_unique<Source>(*this, run, sources_.size()));
}

Replay::~Replay() = default;

void Replay::report(size_t run, Exchange&& exchange) {
  if (!settings_.selection.includes(exchange)) return;
  exchange.ignored |= is_ignored(exchange, settings_.selection.ignored);
  for (const auto& source : sources_) {
    const bool saw_it =
        source == sources_[run] || (exchange.nodes.size() > 1 && holds(exchange.nodes, source->run.name));
    exchange.ignored |= saw_it && is_ignored(exchange, source->run.header.ignored);
  }
  summary_.add(exchange);
  if (!exchange.failed() && !settings_.all) return;
  shift(exchange, sources_[run]->wall_offset());
  output_.exchange(exchange);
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
  if (joiner_) joiner_->advance(earliest);
  if (next == nullptr) {
    sum_up();
    return false;
  }
  next->reader.read_block();
  return true;
}

void Replay::sum_up() {
  Time start = Time::max();
  for (const auto& source : sources_) {
    const RunReader& reader = source->reader;
    const recording::Progress& first = reader.first_progress();
    const recording::Progress& last = reader.progress();
    const recording::Header& header = source->run.header;
    const recording::Ending ending =
        reader.ending().value_or(recording::Ending{last.now, header.blind_spots});
    const std::string prefix = joiner_ ? source->run.name + ": " : "";
    const auto not_seen = [&](const std::string& words) { add_once(summary_.blind_spots, prefix + words); };
    end_ = std::max(end_, ending.now + source->wall_offset());
    if (first.now != Time()) start = std::min(start, first.now + source->wall_offset());
    summary_.lost_events += last.lost_events - first.lost_events;
    for (const std::string& spot : ending.blind_spots) not_seen(spot);
    for (const std::string& advice : ending.advice) add_once(summary_.advice, prefix + advice);
    if (summary_.command_status.value_or(0) == 0 && ending.command_status)
      summary_.command_status = ending.command_status;

    const uint64_t unrecorded = last.unrecorded - first.unrecorded;
    if (unrecorded > 0)
      not_seen(counted(unrecorded, "exchange", "exchanges") + " that the disk was too slow for");
    if (header.filtered) not_seen("what the filters of the recording left out");
    if (source->run.parts.begin()->first > 0) not_seen("the start of the recording, which is in older parts");
    if (reader.has_hole()) not_seen("some of the recording, between two of its parts");
    if (!reader.ending()) not_seen("the end of the recording");
    for (const Error& error : reader.errors()) not_seen("the rest of a file: " + error.message);
    summary_.is_partial |=
        unrecorded > 0 || reader.has_hole() || !reader.ending() || !reader.errors().empty();
    errors_.insert(errors_.end(), reader.errors().begin(), reader.errors().end());
    warnings_.insert(warnings_.end(), reader.warnings().begin(), reader.warnings().end());
  }
  summary_.elapsed = end_ - std::min(start, end_);
  if (left_out_ > 0 && (settings_.all || settings_.selection.has_filters())) {
    summary_.blind_spots.push_back(counted(left_out_, "healthy exchange", "healthy exchanges") +
                                   ", of which a failures-only recording has only the totals");
  }
  for (std::string& remark : joiner_ ? joiner_->remarks() : std::vector<std::string>())
    summary_.advice.push_back(std::move(remark));
}

}  // namespace dnstrace
