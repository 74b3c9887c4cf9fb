// Plays recordings as a live trace would report them, with the exchanges of several nodes joined.
#pragma once

#include <functional>

#include "model/cluster_names.h"
#include "model/selection.h"
#include "relate/incidents.h"
#include "replay/in_order.h"
#include "replay/joiner.h"
#include "replay/window.h"

namespace dnstrace {

struct ReplaySettings {
  Selection selection;
  bool all = false;     // healthy exchanges are passed on too
  bool frames = false;  // the packets' bytes are wanted
  Duration most_skew = 10s;
  Window window;
  std::shared_ptr<const ClusterNames> cluster_names;  // may be null
};

class Replay {
 public:
  // Times are since the Unix epoch.
  struct Output {
    std::function<void(const Exchange&)> exchange;
    std::function<void(const NodeChange&)> change;
    std::function<void(const Recovery&)> recovery;
    std::function<void(const StateListing&)> state;
    std::function<void(Time)> tick;
    std::function<void(const Incident&)> incident = [](const Incident&) {};
    // For the healthy exchanges that are not passed on.
    std::function<void(Time, uint64_t count)> answers = [](Time, uint64_t) {};
  };

  // All must outlive it.
  Replay(const std::vector<Run>& runs, const ReplaySettings& settings, const Output& output);
  ~Replay();

  // Returns false once all is read, and the summary is whole.
  bool step();
  const Summary& summary() const { return summary_; }
  Time end() const { return end_; }
  // A damaged file gives one, after what could be read of it.
  const std::vector<Error>& errors() const { return errors_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  // All that the recordings name.
  const std::set<std::string>& pods() const { return pods_; }

 private:
  class Source;

  void report(size_t run, Exchange&& exchange);
  void mark_ignored(size_t run, Exchange& exchange) const;
  void pass_on_answer(const Exchange& exchange, Duration wall_offset);
  // A joined report holds the action until all that came before that time has been done.
  void at(Time due, size_t size, std::function<void()> action);
  void catch_up(Time now);
  void tick(Time now);
  // Those of the window that lie just before and after one run of a history, in words.
  std::vector<std::string> times_without_tracer(const Source& source) const;
  void sum_up();

  const ReplaySettings& settings_;
  const Output& output_;
  std::optional<Joiner> joiner_;
  std::vector<std::unique_ptr<Source>> sources_;
  Duration timeout_{};  // the longest of the runs'
  Incidents incidents_{timeout_};
  InOrder in_order_;
  std::array<std::pair<uint64_t, Time>, 251> last_answers_{};
  Time ticked_at_{};
  Summary summary_;
  uint64_t left_out_ = 0;
  bool has_several_nodes_ = false;
  Time end_{};
  std::vector<Error> errors_;
  std::vector<std::string> warnings_;
  std::set<std::string> pods_;
};

}  // namespace dnstrace
