// Lays out the live view, and keeps what the user has chosen in it.
#pragma once

#include "top/board.h"
#include "top/screen.h"

namespace dnstrace {

class View {
 public:
  struct Scene {
    std::string title;
    const Summary& totals;
    std::vector<const Incident*> incidents;
    const Board& board;
    size_t blind_spots = 0;
    Time now{};
    size_t width = 0;
    size_t height = 0;
  };

  // Keys act on the lines that were laid out last.
  void press(Key key, const Scene& scene);
  std::vector<Line> lay_out(const Scene& scene);

 private:
  // A line that can be chosen. The key stays the same when the line moves.
  struct Item {
    std::string key;
    Line line;
    const Incident* incident = nullptr;
    const Exchange* failure = nullptr;
  };
  struct Section {
    std::string heading;
    std::vector<Item> items;
  };

  static std::vector<Section> sections_of(const Scene& scene);
  static Section incident_section(const Scene& scene);
  static Section table_section(std::string_view name, const Board::Table& table, const Scene& scene);
  void add_lists(const Scene& scene, std::vector<Line>& lines);
  void add_detail(const Scene& scene, std::vector<Line>& lines);

  std::string chosen_;
  // Copies, so that they hold still while they are read.
  std::optional<Incident> shown_incident_;
  std::optional<Exchange> shown_failure_;
  size_t scrolled_ = 0;
};

}  // namespace dnstrace
