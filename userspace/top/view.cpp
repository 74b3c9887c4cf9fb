#include "top/view.h"

#include <fmt/core.h>

#include "output/incident_words.h"
#include "output/text_printer.h"

namespace dnstrace {
namespace {

using Style = Line::Style;

constexpr size_t kFiguresWidth = 54;
constexpr size_t kLeastNameWidth = 20;
constexpr size_t kMostNameWidth = 60;
constexpr size_t kPage = 10;
constexpr Duration kEndedStay = 10min;

std::string time_of(Time time) {
  return local_time(time + wall_clock_offset(), "%T");
}

// A pod's name differs from its siblings' at the end.
std::string shortened(const std::string& name, size_t width) {
  return name.size() <= width ? name : ".." + name.substr(name.size() - width + 2);
}

}  // namespace

View::Section View::incident_section(const Scene& scene) {
  std::vector<const Incident*> incidents = scene.incidents;
  std::erase_if(incidents, [&](const Incident* each) {
    return each->is_ignored() || (!each->is_open() && scene.now - each->ended > kEndedStay);
  });
  std::stable_partition(incidents.begin(), incidents.end(),
                        [](const Incident* each) { return each->is_open(); });
  Section section{incidents.empty() ? "NO INCIDENTS"
                                    : fmt::format("{:<24}{:<16}{:>8}  WHY", "INCIDENT", "STATE", "FAILED")};
  for (const Incident* incident : incidents) {
    const bool is_open = incident->is_open();
    std::string text = fmt::format(
        "{:<24}{:<16}{:>8}  {}", fmt::format("{} {}", incident->id, incident->root.cause()),
        is_open ? "since " + time_of(incident->first) : "ended " + time_of(incident->ended),
        with_commas(incident->exchanges),
        is_open || incident->ended_after.empty() ? printable(incident->finding().explanation)
                                                 : "mended after " + words_of(incident->ended_after.back()));
    if (const size_t end = text.rfind(' ', scene.width - 3);
        text.size() > scene.width && end != std::string::npos)
      text.replace(end, std::string::npos, " ..");
    section.items.push_back({fmt::format("incident {}", incident->id),
                             {text, is_open ? Style::bad : Style::good},
                             incident,
                             &incident->root});
  }
  return section;
}

View::Section View::table_section(std::string_view name, const Board::Table& table, const Scene& scene) {
  const size_t width =
      std::clamp(scene.width, kFiguresWidth + kLeastNameWidth, kFiguresWidth + kMostNameWidth) -
      kFiguresWidth;
  const auto columns = [width](const auto&... cells) {
    return fmt::format("{1:<{0}}{2:>8}{3:>8}{4:>9}{5:>9}  {6}", width, cells...);
  };
  // Those that fail now come first, then the busiest.
  std::multimap<std::pair<uint64_t, double>, Item, std::greater<>> ranked;
  for (const auto& [title, row] : table) {
    const auto latency = [&, &own = row](unsigned percent) {
      const auto value = own.latency(percent, scene.now);
      return value ? format_duration(*value) : "-";
    };
    const uint64_t failing = row.recent_failures(scene.now);
    const double rate = row.rate(scene.now, scene.now - scene.totals.elapsed);
    const Exchange* failure = row.last_failure ? &*row.last_failure : nullptr;
    const std::string text =
        columns(shortened(title, width), fmt::format("{:.1f}", rate), with_commas(row.failures), latency(50),
                latency(99), failure != nullptr ? failure->cause() : "");
    ranked.emplace(std::pair(failing, rate), Item{fmt::format("{} {}", name, title),
                                                  {text, failing > 0 ? Style::bad : Style::plain},
                                                  nullptr,
                                                  failure});
  }
  Section section{columns(name, "PER SEC", "FAILED", "P50", "P99", "LAST FAILURE")};
  for (auto& [rank, item] : ranked) section.items.push_back(std::move(item));
  return section;
}

std::vector<View::Section> View::sections_of(const Scene& scene) {
  return {incident_section(scene), table_section("POD", scene.board.clients(), scene),
          table_section("BACKEND", scene.board.backends(), scene)};
}

void View::press(Key key, const Scene& scene) {
  const size_t distance = key == Key::page_up || key == Key::page_down ? kPage : 1;
  const auto moved = [&](size_t from) {
    if (key == Key::up || key == Key::page_up) return from - std::min(from, distance);
    return key == Key::down || key == Key::page_down ? from + distance : from;
  };
  if (shown_failure_) {
    scrolled_ = moved(scrolled_);
    if (key == Key::back || key == Key::enter) shown_failure_.reset();
    return;
  }
  std::vector<Item> items;
  for (Section& section : sections_of(scene))
    std::move(section.items.begin(), section.items.end(), back_inserter(items));
  if (items.empty() || key == Key::resized) return;
  const Item* chosen = first_of(items, [&](const Item& each) { return each.key == chosen_; });
  const Item& item = items[std::min(moved(chosen != nullptr ? chosen - items.data() : 0), items.size() - 1)];
  chosen_ = key == Key::back ? "" : item.key;
  if (key != Key::enter || item.failure == nullptr) return;
  shown_failure_ = *item.failure;
  shown_incident_ = item.incident != nullptr ? std::optional(*item.incident) : std::nullopt;
  scrolled_ = 0;
}

void View::add_lists(const Scene& scene, std::vector<Line>& lines) {
  const std::vector<Section> sections = sections_of(scene);
  // The lines are dealt out in turn, so that a long list does not push the others off.
  size_t room = scene.height - std::min(scene.height, lines.size() + sections.size() * 2 + 1);
  std::vector<size_t> shares(sections.size());
  for (size_t round = 0; room > 0 && round < scene.height; round++) {
    for (size_t i = 0; i < sections.size() && room > 0; i++) {
      if (shares[i] == sections[i].items.size()) continue;
      shares[i]++;
      room--;
    }
  }
  const auto is_chosen = [&](const Item& item) { return item.key == chosen_; };
  // Until the user chooses, the first line is.
  bool chooses_next = !any_of(sections, [&](const Section& each) { return any_of(each.items, is_chosen); });
  for (size_t i = 0; i < sections.size(); i++) {
    const std::vector<Item>& items = sections[i].items;
    const Item* chosen = first_of(items, is_chosen);
    const size_t end = std::max<size_t>(shares[i], chosen != nullptr ? chosen - items.data() + 1 : 0);
    lines.emplace_back();
    lines.push_back({sections[i].heading, Style::heading});
    if (shares[i] < items.size())
      lines[lines.size() - 2].text =
          fmt::format("{:>{}}", fmt::format("{} of {}", shares[i], items.size()), scene.width - 1);
    for (size_t row = end - shares[i]; row < end; row++) {
      lines.push_back(items[row].line);
      lines.back().is_chosen = std::exchange(chooses_next, false) || is_chosen(items[row]);
    }
  }
}

void View::add_detail(const Scene& scene, std::vector<Line>& lines) {
  const TextPrinter printer({.width = scene.width});
  const std::string text = (shown_incident_ ? printer.card(*shown_incident_) : "") +
                           printer.block(shown_failure_.value_or(Exchange()));
  std::vector<Line> detail(1);
  for (const std::string_view line : split(text, "\n")) {
    // The terminal does not wrap what ncurses draws.
    for (size_t start = 0; start < line.size(); start += scene.width)
      detail.push_back(
          {std::string(line.substr(start, scene.width)), contains(line, "  x ") ? Style::bad : Style::plain});
  }
  const size_t room = scene.height - std::min(scene.height, lines.size() + 1);
  scrolled_ = std::min(scrolled_, detail.size() - std::min(detail.size(), room));
  lines.insert(lines.end(), detail.begin() + static_cast<ptrdiff_t>(scrolled_), detail.end());
}

std::vector<Line> View::lay_out(const Scene& scene) {
  std::vector<Line> lines{{scene.title, Style::heading}, {totals_of(scene.totals)}};
  if (scene.blind_spots > 0)
    lines[1].text +=
        fmt::format("; {} (see dnstrace doctor)", counted(scene.blind_spots, "blind spot", "blind spots"));
  shown_failure_ ? add_detail(scene, lines) : add_lists(scene, lines);
  lines.resize(scene.height - 1);
  lines.push_back({shown_failure_ ? "Up/Down scroll   Esc back   q quit"
                                  : "Up/Down choose   Enter show the failure's path   q quit",
                   Style::heading});
  return lines;
}

}  // namespace dnstrace
