#include "replay/window.h"

#include <fmt/core.h>

#include <ctime>

#include "base/quantities.h"

namespace dnstrace {
namespace {

constexpr Duration kDay = 24h;

struct Moment {
  tm parts{};
  bool has_date = false;
  Duration fraction{};
  Duration precision = 1s;  // "10:42" lasts a minute
  std::optional<Duration> zone;

  Time on(tm day) const {
    day.tm_hour = parts.tm_hour;
    day.tm_min = parts.tm_min;
    day.tm_sec = parts.tm_sec;
    day.tm_isdst = -1;
    return Time((zone ? timegm(&day) : mktime(&day)) * 1s + fraction - zone.value_or(0s));
  }
};

// Takes what fits `format` from the front.
bool take(const char*& text, const char* format, tm& parts) {
  tm read = parts;
  const char* rest = strptime(text, format, &read);
  if (rest == nullptr) return false;
  text = rest;
  parts = read;
  return true;
}

bool is_real_date(tm parts) {
  constexpr int kFirstYear = 70;
  constexpr int kLastYear = 300;
  const int day = parts.tm_mday;
  timegm(&parts);
  return parts.tm_mday == day && kFirstYear <= parts.tm_year && parts.tm_year <= kLastYear;
}

std::optional<Moment> parse_moment(const std::string& words) {
  const char* text = words.c_str();
  Moment moment;
  moment.has_date = take(text, "%Y-%m-%d", moment.parts) || take(text, "%Y/%m/%d", moment.parts);
  if (moment.has_date && !is_real_date(moment.parts)) return std::nullopt;
  if (moment.has_date && (*text == 'T' || *text == 't')) text++;
  if (take(text, " %H:%M:%S", moment.parts)) {
    for (Duration unit = 100ms; (*text == '.' || *text == ',' || unit != 100ms) && std::isdigit(text[1]) != 0;
         unit /= 10) {
      moment.fraction += (*++text - '0') * unit;
      moment.precision = std::max(unit, Duration(1));
    }
    text += moment.precision != 1s ? 1 : 0;
  } else if (take(text, " %H:%M", moment.parts)) {
    moment.precision = 1min;
  } else if (moment.has_date) {
    moment.precision = kDay;
  } else {
    return std::nullopt;
  }
  const std::string zone = lower_case(trimmed(text));
  tzset();
  // A report prints the local zone by its name, and that may be pasted.
  if (zone.empty() || zone == lower_case(tzname[0]) || zone == lower_case(tzname[1])) return moment;
  tm offset{};
  const char* rest = zone == "z" || zone == "utc" || zone == "gmt" ? "" : strptime(text, " %z", &offset);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  moment.zone = offset.tm_gmtoff * 1s;
  return moment;
}

Window span_of(const std::vector<Run>& runs) {
  struct : RunListener {
    void on_exchange(Exchange&& /*exchange*/, bool /*counts*/) override {}
  } nobody;
  Window span{Time::max(), Time::min()};
  for (const Run& run : runs) {
    RunReader reader(run, nobody);
    while (!reader.has_ended()) reader.read_block();
    for (const recording::Progress* progress : {&reader.first_progress(), &reader.progress()}) {
      const Time time = progress->now + progress->wall_offset;
      if (progress->now != Time()) span = {std::min(span.since, time), std::max(span.until, time)};
    }
  }
  return span.since <= span.until ? span : Window{Time(), Time()};
}

// Of the days that the span touches, the one on which that time falls within it, or else nearest to it.
std::optional<Time> within(const Moment& moment, const Window& span) {
  if (span.until - span.since > kDay * 2) return std::nullopt;
  std::map<Time, Duration> distances;
  for (const Time touched : {span.since, std::min(span.since + kDay, span.until), span.until}) {
    const time_t seconds = (touched.time_since_epoch() + moment.zone.value_or(0s)) / 1s;
    tm day{};
    moment.zone ? gmtime_r(&seconds, &day) : localtime_r(&seconds, &day);
    const Time time = moment.on(day);
    distances[time] = std::max({span.since - time - moment.precision, time - span.until, Duration(0)});
  }
  if (std::count_if(distances.begin(), distances.end(), [](const auto& each) { return each.second == 0s; }) >
      1)
    return std::nullopt;
  return std::min_element(distances.begin(), distances.end(),
                          [](const auto& left, const auto& right) { return left.second < right.second; })
      ->first;
}

}  // namespace

Result<Window> window_of(const std::string& since, const std::string& until, const std::vector<Run>& runs) {
  Window window;
  std::optional<Window> span;
  for (const bool is_end : {false, true}) {
    const std::string text(trimmed(is_end ? until : since));
    const char* option = is_end ? "--until" : "--since";
    Time& time = is_end ? window.until : window.since;
    if ((is_end ? until : since).empty()) continue;
    if (const std::optional<Moment> moment = parse_moment(text)) {
      if (!moment->has_date && !span) span = span_of(runs);
      const auto found =
          moment->has_date ? moment->on(moment->parts) : within(*moment, span.value_or(Window()));
      if (!found)
        return Error{
            fmt::format("{}: the recording has {} on more than one day; give the date too", option, text)};
      time = *found + (is_end ? moment->precision - Duration(1) : 0s);
      // From 23:55 until 00:05.
      if (is_end && !moment->has_date && window.since > time + kDay / 2) time += kDay;
      continue;
    }
    std::string_view age = text;
    if (age.starts_with('-')) age.remove_prefix(1);
    if (age.ends_with("ago")) age.remove_suffix(3);
    // A bare number might be seconds, a year, a Unix time or a mistyped time of day.
    const auto duration = trimmed(age).find_first_not_of("0123456789.") == std::string_view::npos
                              ? std::nullopt
                              : parse_duration(trimmed(age));
    if (!duration && text != "now") {
      return Error{fmt::format(
          "{}: '{}' is not a time such as 10:42, '2026-03-14 10:42:07', 2026-03-14T09:42:07Z or '2h ago'",
          option, text)};
    }
    time = monotonic_now() + wall_clock_offset() - duration.value_or(0s);
  }
  if (window.until < window.since) return Error{"--until is before --since"};
  return window;
}

}  // namespace dnstrace
