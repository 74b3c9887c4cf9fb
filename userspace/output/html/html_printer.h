// One page that needs nothing else, to attach to an incident.
#pragma once

#include "output/html/timeline.h"
#include "output/printer.h"

namespace dnstrace {

class HtmlPrinter final : public Printer {
 public:
  // Times must be since the Unix epoch.
  explicit HtmlPrinter(std::string nodes) : nodes_(std::move(nodes)) {}

  std::string exchange(const Exchange& exchange) override;
  std::string change(const NodeChange& change) override;
  std::string recovery(const Recovery& recovery) override;
  void count_answers(Time time, uint64_t count) override { timeline_.add(time, {.answers = count}); }
  std::string state(const StateListing& listing) override;
  std::string summary(const Summary& summary, Time now) override;

 private:
  void mark(const NodeChange& change);
  void mark_routine(const std::vector<NodeChange>& changes);

  std::string nodes_;
  TimelineChart timeline_;
  std::vector<RecordId> routine_marks_;
  Markup rows_;
  std::array<uint64_t, 2> listed_{};  // the healthy, and the failed
  uint64_t unlisted_ = 0;
  Markup states_;
};

}  // namespace dnstrace
