// Plays recordings as a live trace would report them, with the exchanges of several nodes joined.
#pragma once

#include <functional>

#include "model/selection.h"
#include "replay/joiner.h"

namespace dnstrace {

struct ReplaySettings {
  Selection selection;
  bool all = false;     // healthy exchanges are passed on too
  bool frames = false;  // the packets' bytes are wanted
  Duration most_skew = 10s;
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
  void sum_up();
  bool needs_healthy_paths() const {
    return settings_.all || joiner_ || !settings_.selection.namespace_names.empty();
  }

  const ReplaySettings& settings_;
  const Output& output_;
  std::optional<Joiner> joiner_;
  std::vector<std::unique_ptr<Source>> sources_;
  Summary summary_;
  uint64_t left_out_ = 0;
  Time end_{};
  std::vector<Error> errors_;
  std::vector<std::string> warnings_;
  std::set<std::string> pods_;
};

}  // namespace dnstrace
