#include "base/quantities.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/lists.h"
#include "base/text.h"

namespace dnstrace {
namespace {

constexpr std::string_view kNumerals = "0123456789.";
// Sums of a few of these still fit 63 bits.
constexpr double kLargest = 1e18;

struct Term {
  double number = 0;
  std::string unit;
};

// Takes a number, and all up to the next number, from the front.
std::optional<Term> take_term(std::string_view& text) {
  const size_t unit_at = std::min(text.find_first_not_of(kNumerals), text.size());
  const size_t end = std::min(text.find_first_of(kNumerals, unit_at), text.size());
  Term term{0, lower_case(trimmed(text.substr(unit_at, end - unit_at)))};
  const auto [rest, error] =
      std::from_chars(text.data(), text.data() + unit_at, term.number, std::chars_format::fixed);
  if (error != std::errc() || rest != text.data() + unit_at) return std::nullopt;
  text.remove_prefix(end);
  return term;
}

std::optional<Duration> time_unit(std::string_view name) {
  constexpr auto kUnits =
      std::to_array<std::pair<std::string_view, Duration>>({{"ns", 1ns},
                                                            {"us \u00b5s \u03bcs usec", 1us},
                                                            {"ms msec millisecond milliseconds", 1ms},
                                                            {"s sec secs second seconds", 1s},
                                                            {"m min mins minute minutes", 1min},
                                                            {"h hr hrs hour hours", 1h},
                                                            {"d day days", 24h}});
  for (const auto& [names, unit] : kUnits) {
    if (holds(split(names, " "), name)) return unit;
  }
  return std::nullopt;
}

std::optional<double> size_unit(std::string_view name) {
  if (name == "b") return 1;
  const size_t power = std::string_view("kmgt").find(name.front());
  const std::string_view suffix = name.substr(1);
  if (power == std::string_view::npos ||
      !(suffix.empty() || suffix == "b" || suffix == "i" || suffix == "ib"))
    return std::nullopt;
  return std::pow(1024, power + 1);
}

}  // namespace

std::optional<Duration> parse_duration(std::string_view text) {
  text = trimmed(text);
  double total = 0;
  // Each unit must be smaller than the one before, since "1m1m" and "1h30" are slips.
  for (Duration before = Duration::max(); !text.empty();) {
    const auto term = take_term(text);
    if (!term) return std::nullopt;
    const bool is_bare = term->unit.empty() && text.empty() && before == Duration::max();
    const std::optional<Duration> unit = is_bare ? 1s : time_unit(term->unit);
    if (!unit || *unit >= before) return std::nullopt;
    total += term->number * static_cast<double>(unit->count());
    before = *unit;
  }
  if (total < 1 || total > kLargest) return std::nullopt;
  return Duration(std::llround(total));
}

std::optional<uint64_t> parse_size(std::string_view text, uint64_t bare_unit) {
  text = trimmed(text);
  if (const auto exact = parse_number<uint64_t>(text); exact && bare_unit == 1) return exact;
  const auto term = take_term(text);
  if (!term || !text.empty()) return std::nullopt;
  // "1.5" lacks its unit.
  if (term->unit.empty() && term->number != std::floor(term->number)) return std::nullopt;
  const std::optional<double> unit =
      term->unit.empty() ? static_cast<double>(bare_unit) : size_unit(term->unit);
  if (!unit || term->number * *unit > kLargest) return std::nullopt;
  return std::llround(term->number * *unit);
}

}  // namespace dnstrace
