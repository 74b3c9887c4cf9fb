// Markup, into which text can go only by being escaped.
#pragma once

#include <fmt/core.h>

#include "base/text.h"

namespace dnstrace {

struct Markup {
  std::string text;

  void operator+=(const Markup& more) { text += more.text; }
};

inline const std::string& escaped(const Markup& markup) {
  return markup.text;
}

inline std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text))
    contains("<>&\"'", {&letter, 1}) ? safe += fmt::format("&#{};", static_cast<int>(letter))
                                     : safe += letter;
  return safe;
}

template <typename Number>
requires std::is_arithmetic_v<Number> Number escaped(Number number) {
  return number;
}

// `pattern` is markup, with fmt's braces.
template <typename... Values>
Markup html(const char* pattern, const Values&... values) {
  return {fmt::format(fmt::runtime(pattern), escaped(values)...)};
}

}  // namespace dnstrace
