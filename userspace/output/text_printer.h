// Output for a person under pressure: one block for each kind of failure, and its repeats as a count.
#pragma once

#include "output/folds.h"
#include "output/printer.h"
#include "output/words.h"

namespace dnstrace {

class TextPrinter final : public Printer {
 public:
  struct Settings {
    bool colour = false;
    bool live_count = false;  // keep a line of totals at the bottom of the terminal
    bool all_hops = false;
    bool names_nodes = false;
    Duration (*wall_offset)() = wall_clock_offset;
    size_t width = 0;    // to wrap at
    bool dates = false;  // say which day it is, as a report must
  };

  explicit TextPrinter(const Settings& settings) : settings_(settings) {}

  std::string exchange(const Exchange& exchange) override;
  std::string change(const NodeChange& change) override;
  std::string recovery(const Recovery& recovery) override;
  std::string incident(const Incident& incident) override;
  std::string state(const StateListing& listing) override;
  std::string tick(Time now, const Summary& so_far) override;
  std::string summary(const Summary& summary, Time now) override;
  // The most harmful incidents in full, and a line for some more. summary() then has only the lines.
  std::string lead(const Summary& summary) override;
  std::string card(const Incident& incident) const;
  // One exchange in full, with no folding.
  std::string block(const Exchange& exchange) const;

 private:
  std::string paint(std::string_view style, const std::string& text) const {
    return painted(settings_.colour, style, text);
  }
  std::string clock(Time time) const;
  std::string moment(Time time) const;
  std::string new_day(Time time);
  std::string with_clock_ahead(std::string_view line) const;
  std::string title(const Incident& incident) const;
  std::string incident_list(const Summary& summary, size_t most_in_full) const;
  std::string on_node(const std::string& node) const;
  std::string on_node(const Exchange& exchange) const {
    return exchange.nodes.empty() ? "" : on_node(exchange.nodes.front());
  }
  std::string headline(const Exchange& exchange) const;
  std::string path(const Exchange& exchange) const;
  std::string changes_before(const std::vector<NodeChange>& changes, Time time) const;
  std::string flush_changes(Time now, Duration least_interval);
  std::string repeat_lines(std::vector<Folds::Repeats> due);
  std::string above_live_count(std::string text);

  Settings settings_;
  Folds folds_;
  std::optional<RecordId> last_block_;  // the failure that the last line is about
  std::string live_count_;              // what the terminal's last line shows
  std::string day_;
  bool has_led_with_incidents_ = false;
  Time live_count_at_{};
  Time change_burst_at_{};
  uint64_t changes_in_burst_ = 0;
};

}  // namespace dnstrace
