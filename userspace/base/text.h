#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dnstrace {

// Makes untrusted text safe for a terminal: control characters, characters that reorder text, and
// invalid UTF-8 become \xNN.
std::string printable(std::string_view text);
// One word for a shell, whatever it holds.
std::string shell_quote(std::string_view word);
// The pieces between separators, without empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
// Without the white space at its ends.
std::string_view trimmed(std::string_view text);
// Of ASCII letters.
std::string lower_case(std::string_view text);
// "1,204"
std::string with_commas(uint64_t number);
// "1 query", "1,204 queries"
std::string counted(uint64_t number, std::string_view one, std::string_view many);
// The few choices that `word` may be a slip or a part of, the nearest first.
std::vector<std::string> near_matches(std::string_view word, const std::vector<std::string>& choices);
// A copy that lasts as long as the program. For small, closed sets of names, such as kernel functions.
std::string_view intern(std::string_view text);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline std::string_view without_byte_order_mark(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

// The text before the first NUL of a buffer that may have none.
inline std::string_view bounded_string(const char* buffer, size_t size) {
  const std::string_view whole(buffer, size);
  return whole.substr(0, whole.find('\0'));
}

template <typename Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number, base);
  if (error != std::errc() || rest != end) return std::nullopt;
  return number;
}

}  // namespace dnstrace
