// Turns an option's text into its value, or says what is wrong with it.
#pragma once

#include <fmt/core.h>

#include <functional>

#include "base/quantities.h"
#include "base/text.h"
#include "kernel/netns.h"

namespace dnstrace {

// Takes one value, and says what is wrong with it if anything is.
using Setter = std::function<Status(const std::string&)>;

template <typename Parse, typename Store>
Setter parsed(Parse parse, Store store, const std::string& expected) {
  return [=](const std::string& text) -> Status {
    const auto value = parse(std::string(trimmed(text)));
    if (!value) return Error{fmt::format("'{}' is not {}", text, expected)};
    store(*value);
    return {};
  };
}

// The items between commas. A comma in square brackets is part of a glob.
inline std::vector<std::string> items_of(std::string_view list) {
  std::vector<std::string> items(1);
  bool in_brackets = false;
  for (const char letter : list) {
    in_brackets = letter == '[' || (in_brackets && letter != ']');
    letter == ',' && !in_brackets ? void(items.emplace_back()) : items.back().push_back(letter);
  }
  for (std::string& item : items) item = std::string(trimmed(item));
  if (items.size() > 1 && items.back().empty()) items.pop_back();
  return items;
}

// "a,b" does what repeating the option would.
inline Setter listed(const Setter& set) {
  return [set](const std::string& list) -> Status {
    for (const std::string& item : items_of(list)) {
      if (Status status = set(item); !status) return status;
    }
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
      parse_duration, [&target](Duration value) { target = value; },
      "a duration above zero, such as 30s, 500ms or 1h30m");
}

template <typename T, typename Store>
Setter choice(std::vector<std::pair<std::string, T>> choices, Store store) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& entry : choices) names.push_back(entry.first);
  const auto find = [choices = std::move(choices)](const std::string& text) -> std::optional<T> {
    for (const auto& [name, value] : choices) {
      if (lower_case(name) == lower_case(text)) return value;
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

}  // namespace dnstrace
