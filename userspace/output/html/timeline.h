// A chart of failures and answers over time, with the node's changes marked.
#pragma once

#include <map>
#include <utility>

#include "base/time.h"
#include "output/html/markup.h"

namespace dnstrace {

class TimelineChart {
 public:
  struct Tally {
    uint64_t failures = 0;
    uint64_t answers = 0;

    void operator+=(const Tally& more) { *this = {failures + more.failures, answers + more.answers}; }
  };

  void add(Time time, const Tally& tally);
  // `style` is "change" or "recovery".
  void add_mark(Time time, std::string_view style, std::string words);
  Markup draw(Time from, Time until) const;

 private:
  Duration step_ = 10ms;
  std::map<int64_t, Tally> tallies_;  // by step
  std::multimap<Time, std::pair<std::string_view, std::string>> marks_;
  uint64_t more_marks_ = 0;
};

// "10:42:07", in UTC.
std::string time_of_day(Time time);

}  // namespace dnstrace
