// Turns an option's text into its value, or says what is wrong with it.
#pragma once

#include <fmt/core.h>

#include <functional>

#include "base/text.h"
#include "base/time.h"
#include "kernel/netns.h"

namespace dnstrace {

// Takes one value, and says what is wrong with it if anything is.
using Setter = std::function<Status(const std::string&)>;

template <typename Parse, typename Store>
Setter parsed(Parse parse, Store store, const std::string& expected) {
  return [=](const std::string& text) -> Status {
    const auto value = parse(text);
    if (!value) return Error{fmt::format("'{}' is not {}", text, expected)};
    store(*value);
    return {};
  };
}

template <typename T>
auto append_to(std::vector<T>& list) {
  return [&list](const T& value) { list.push_back(value); };
}

template <typename Target>
Setter duration_into(Target& target) {
  return parsed(
      parse_duration, [&target](Duration value) { target = value; }, "a duration such as 30s, 500ms or 2m");
}

template <typename T, typename Store>
Setter choice(std::vector<std::pair<std::string, T>> choices, Store store) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& entry : choices) names.push_back(entry.first);
  const auto find = [choices = std::move(choices)](const std::string& text) -> std::optional<T> {
    for (const auto& [name, value] : choices) {
      if (name == text) return value;
    }
    return std::nullopt;
  };
  return parsed(find, store, "one of " + join(names, ", "));
}

inline Setter path_into(std::string& target, const std::function<Status(const std::string&)>& check = {}) {
  return [&target, check](const std::string& path) -> Status {
    if (path.empty()) return Error{"the path is empty"};
    target = path;
    return check ? check(path) : Status();
  };
}

template <typename T>
Status status_of(const Result<T>& result) {
  return result ? Status() : Status(result.error());
}

// A bare name is one that `ip netns` gave.
inline Result<std::string> netns_path(const std::string& text) {
  const std::string named = "/run/netns/" + text;
  const std::string path = !contains(text, "/") && Netns::open(named) ? named : text;
  const auto netns = Netns::open(path);
  if (!netns) return netns.error();
  return path;
}

template <typename Store>
Setter netns_into(Store store) {
  return [store](const std::string& text) {
    const auto path = netns_path(text);
    if (path) store(*path);
    return status_of(path);
  };
}

inline std::optional<std::string> if_namespace(const std::string& text) {
  return text.empty() || contains(text, "/") ? std::nullopt : std::optional(text);
}

inline std::optional<std::string> if_not_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

// "4096", "200M", "2GiB": powers of 1024.
inline std::optional<uint64_t> parse_size(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const auto number = parse_number<uint32_t>(text.substr(0, digits));
  const std::string_view unit = text.substr(digits);
  if (unit.empty()) return parse_number<uint64_t>(text);
  const size_t power = std::string_view("KMG").find(static_cast<char>(std::toupper(unit[0])));
  const bool is_unit = power != std::string_view::npos &&
                       (unit.size() == 1 || unit.substr(1) == "B" || unit.substr(1) == "iB");
  return number && is_unit ? std::optional(uint64_t{*number} << (10 * (power + 1))) : std::nullopt;
}

}  // namespace dnstrace
