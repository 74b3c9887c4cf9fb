#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <set>
#include <utility>

namespace dnstrace {
namespace {

bool is_harmless(uint32_t code) {
  const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool reorders = code == 0x61c || (code >= 0x200b && code <= 0x200f) ||
                        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  const bool invalid =
      (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
  return !control && !reorders && !invalid;
}

// The length of the first character if it is valid UTF-8 and harmless, else zero.
size_t harmless_prefix(std::string_view text) {
  constexpr std::array<uint32_t, 5> kSmallest{0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return is_harmless(lead) ? 1 : 0;
  const size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf7 || size > text.size()) return 0;
  uint32_t code = lead & (0x7fU >> size);
  for (size_t i = 1; i < size; i++) {
    const auto byte = static_cast<uint8_t>(text[i]);
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  return code >= kSmallest[size] && is_harmless(code) ? size : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const size_t size = harmless_prefix(text);
    if (size > 0) {
      safe += text.substr(0, size);
    } else {
      safe += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return safe;
}

std::string shell_quote(std::string_view word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string_view::npos) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  size_t start = text.find_first_not_of(separators);
  while (start != std::string_view::npos) {
    const size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string joined;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) joined += separator;
    joined += piece;
  }
  return joined;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | ' ') : letter;
  return lower;
}

std::string with_commas(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string counted(uint64_t number, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", with_commas(number), number == 1 ? one : many);
}

std::vector<std::string> near_matches(std::string_view word, const std::vector<std::string>& choices) {
  constexpr size_t kMostMatches = 5;
  std::multimap<size_t, std::string> ranked;
  for (const std::string& choice : choices) {
    // The edits that make the word a part of the choice.
    std::vector<size_t> edits(choice.size() + 1, 0);
    for (const char letter : word) {
      size_t diagonal = edits[0]++;
      for (size_t i = 1; i < edits.size(); i++) {
        const size_t replaced = diagonal + (letter == choice[i - 1] ? 0 : 1);
        diagonal = std::exchange(edits[i], std::min({replaced, edits[i] + 1, edits[i - 1] + 1}));
      }
    }
    const size_t fewest = *std::min_element(edits.begin(), edits.end());
    if (fewest * 2 <= word.size() - 1) ranked.emplace(fewest, choice);
  }
  std::vector<std::string> matches;
  for (const auto& [edits, choice] : ranked) {
    if (matches.size() < kMostMatches && edits <= ranked.begin()->first + 2) matches.push_back(choice);
  }
  return matches;
}

std::string_view intern(std::string_view text) {
  static std::mutex mutex;
  static std::set<std::string, std::less<>> pool;
  const std::lock_guard lock(mutex);
  return *pool.emplace(text).first;
}

}  // namespace dnstrace
