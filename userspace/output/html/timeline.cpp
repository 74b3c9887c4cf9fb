#include "output/html/timeline.h"

#include <array>
#include <utility>

#include "output/words.h"

namespace dnstrace {
namespace {

constexpr size_t kMostSteps = 4096;
constexpr size_t kMostMarks = 200;
constexpr size_t kBars = 100;
constexpr int kTicks = 4;
constexpr double kWidth = 1200;
constexpr double kBase = 120;
constexpr double kTallest = 90;

}  // namespace

std::string time_of_day(Time time) {
  const std::string whole = rfc3339(time);
  return whole.substr(whole.find('T') + 1, 8);
}

void TimelineChart::add(Time time, const Tally& tally) {
  tallies_[time.time_since_epoch() / step_] += tally;
  if (tallies_.size() <= kMostSteps) return;
  step_ *= 2;
  for (const auto& [step, own] : std::exchange(tallies_, {})) tallies_[step / 2] += own;
}

void TimelineChart::add_mark(Time time, std::string_view style, std::string words) {
  if (marks_.size() < kMostMarks) {
    marks_.emplace(time, std::pair(style, std::move(words)));
  } else {
    more_marks_++;
  }
}

Markup TimelineChart::draw(Time from, Time until) const {
  const Duration span = std::max<Duration>(until - from, 1s);
  const auto share = [&](Time time) {
    return std::clamp((time - from) / std::chrono::duration<double>(span), 0.0, 0.9999);
  };
  std::array<Tally, kBars> bars{};
  for (const auto& [step, tally] : tallies_)
    bars.at(static_cast<size_t>(share(Time(step * step_)) * kBars)) += tally;
  uint64_t tallest = 0;
  for (const Tally& bar : bars) tallest = std::max(tallest, bar.failures + bar.answers);
  // One failure among thousands of answers must still show.
  const auto height_of = [&](uint64_t count) {
    return count == 0 ? 0
                      : std::max(3.0, kTallest * static_cast<double>(count) / static_cast<double>(tallest));
  };

  Markup chart = html(R"(<line x1="0" x2="{0}" y1="{1}" y2="{1}"/>)", kWidth, kBase);
  for (size_t i = 0; i < kBars; i++) {
    const auto& [failures, answers] = bars.at(i);
    double top = kBase;
    for (const auto& [style, count] : {std::pair("failures", failures), {"answers", answers}}) {
      if (count == 0) continue;
      top -= height_of(count);
      chart += html(R"(<rect class="{}" x="{:.0f}" y="{:.0f}" width="{:.0f}" height="{:.0f}">)"
                    "<title>{}: {} failed, {} answered</title></rect>",
                    style, static_cast<double>(i) * kWidth / kBars, top, kWidth / kBars - 2, height_of(count),
                    time_of_day(from + span / kBars * i), with_commas(failures), with_commas(answers));
    }
  }
  for (int tick = 0; tick <= kTicks; tick++) {
    chart += html(R"(<text x="{}" y="{}" text-anchor="{}">{}</text>)", kWidth * tick / kTicks, kBase + 18,
                  tick == 0        ? "start"
                  : tick == kTicks ? "end"
                                   : "middle",
                  time_of_day(from + span / kTicks * tick));
  }
  Markup rows;
  for (const auto& [time, mark] : marks_) {
    chart += html(R"(<line class="{0}" x1="{1:.0f}" x2="{1:.0f}" y1="12" y2="{2}" stroke-dasharray="3 3"/>)"
                  R"(<circle class="{0}" cx="{1:.0f}" cy="12" r="5"><title>{3}</title></circle>)",
                  mark.first, share(time) * kWidth, kBase, mark.second);
    rows += html(R"(<tr><td class="whole">{}</td><td>{}</td></tr>)", time_of_day(time), mark.second);
  }
  if (more_marks_ > 0) rows += html("<tr><td></td><td>and {} more</td></tr>", with_commas(more_marks_));
  return html(
      R"(<p class="soft">Failures are red and answers green, in bars {} wide and up to {} tall. )"
      "Dots are changes and recoveries.</p>"
      R"(<svg viewBox="0 0 {} {}" role="img" aria-label="Failures and answers over time">{}</svg><table>{}</table>)",
      format_duration(span / kBars), with_commas(tallest), kWidth, kBase + 26, chart, rows);
}

}  // namespace dnstrace
