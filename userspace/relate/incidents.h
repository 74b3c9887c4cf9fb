// Groups failures by their culprit, root first, and notices when each group ends. A live trace, a check and a
// report all use it. docs/incidents.md gives the rules.
#pragma once

#include <map>

#include "model/summary.h"
#include "relate/change_log.h"
#include "relate/culprit.h"
#include "relate/victims.h"

namespace dnstrace {

class Incidents {
 public:
  static constexpr size_t kMostOpen = 256;
  static constexpr size_t kMostEnded = 256;

  explicit Incidents(Duration timeout) : timeout_(timeout) {}

  void add(const NodeChange& change);
  // Sets its `incident`. One that does not count, such as a connection or one that a filter hides, can still
  // be the root of others. Roots must come before the failures that they caused.
  void add_failure(Exchange& failure, bool counts);
  // Returns whether an incident's end rests on this answer, so that a recording must keep it.
  bool add_answer(const Request& answered);
  // Of the latest answers, the times of those that got what it had failed to get.
  std::vector<Time> answers_since(const Exchange& failure) const { return answers_.mending(failure); }
  // For a recording that lacks the answer itself, or what its changes touched.
  void add(const Recovery& recovery, bool stands_for_answer);

  // That of a failure which was added lately, after any merge since. Zero if it has none.
  RecordId current_id(const Exchange& failure);
  bool has_open() const { return open_ > 0; }
  // Those that have opened or ended since the last call.
  std::vector<Incident> take_news(Time now, bool last_call);
  // The most harmful first. They last until the next call of another method.
  std::vector<const Incident*> all() const;
  // Gives the summary its incidents, and says there if some are left out.
  void fill(Summary& summary) const;

 private:
  using Handle = Victims::Owner;

  struct Tracked {
    Handle handle = 0;
    Incident incident;
    CulpritKey culprit;

    Time root_seen_at{};           // when its cause last recurred
    std::optional<Time> answered;  // first, since the last failure
    Time last_answer{};
    Duration longest_lull{};  // between two failures with an answer between them
    std::vector<NodeChange> recovered_after;
    bool has_news = false;
    bool root_counts = false;
    // The root among those that do not count. It speaks once a failure that counts cites one of them.
    std::optional<Exchange> hidden_root;
    Time hidden_root_seen_at{};
  };
  struct Link {
    Handle handle = 0;
    Time time{};
  };
  struct Added {
    RecordId id = 0;
    Handle handle = 0;
    bool counts = false;
  };
  using Recent = std::array<Added, 2048>;

  Tracked* find(Handle handle);
  const Added* root_of(const Exchange& failure);
  Tracked* with_culprit(const CulpritKey& culprit, Time time);
  Tracked& open(const Exchange& failure, CulpritKey culprit, bool counts);
  void follow_from(Tracked& root, const CulpritKey& symptom, Time time);
  void note_failure(Tracked& tracked, const Exchange& failure);
  static bool note_answer(Tracked& tracked, Time time);
  static void reconsider_root(Tracked& tracked, const Exchange& failure, bool counts);
  static void reconsider_hidden_root(Tracked& tracked, const Exchange& failure);
  static void let_hidden_root_speak(Tracked& tracked);
  void end_if_over(Tracked& tracked, Time now, bool last_call);
  void forget_oldest_ended();
  void erase(Handle handle);

  Duration timeout_;
  ChangeLog changes_;
  Time rules_changed_at_ = Time::min();
  Time standby_failure_at_ = Time::min();
  std::map<Handle, Tracked> tracked_;
  std::map<std::string, Handle> by_culprit_;
  std::map<std::string, Link> symptoms_;  // culprits whose failures were lately seen to follow from another
  // Which incident each of the latest failures went to. A flood of queries must not push the others out.
  Recent recent_queries_{};
  Recent recent_others_{};
  Victims victims_;
  RecentAnswers answers_;
  size_t open_ = 0;
  Handle last_handle_ = 0;
  RecordId last_id_ = 0;
  uint64_t lumped_ = 0;
  uint64_t forgotten_ = 0;
};

}  // namespace dnstrace
