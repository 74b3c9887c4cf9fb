#include "output/wrap.h"

#include "base/text.h"

namespace dnstrace {
namespace {

// In a narrower space, the terminal's own wrapping is easier to read.
constexpr size_t kLeastRoom = 20;

std::string fill_lines(std::string_view lead, std::string_view text, size_t width,
                       std::string_view line_end) {
  const size_t indent = columns_of(lead);
  std::string lines(lead);
  if (width < indent + kLeastRoom || indent + columns_of(text) <= width) return lines.append(text) + '\n';
  size_t used = indent;
  while (!text.empty()) {
    // With the spaces before it, since a rule's comment may have several in a row.
    std::string_view word = text.substr(0, text.find(' ', text.find_first_not_of(' ')));
    text.remove_prefix(word.size());
    if (used > indent && used + columns_of(word) + line_end.size() > width) {
      lines.append(line_end).append("\n").append(indent, ' ');
      word = trimmed(word);
      used = indent;
    }
    lines += word;
    used += columns_of(word);
  }
  return lines + '\n';
}

}  // namespace

size_t columns_of(std::string_view text) {
  size_t columns = 0;
  bool in_colour = false;
  for (const char byte : text) {
    const bool continues_character = (byte & 0xc0) == 0x80;
    in_colour |= byte == '\x1b';
    columns += in_colour || continues_character ? 0 : 1;
    in_colour &= byte != 'm';
  }
  return columns;
}

std::string wrapped(std::string_view lead, std::string_view text, size_t width) {
  return fill_lines(lead, text, width, "");
}

std::string wrapped_table(std::string_view text, size_t width) {
  std::string lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const size_t gap = line.rfind("  ");
    const size_t column = gap == std::string_view::npos ? 0 : gap + 2;
    lines += wrapped(line.substr(0, column), line.substr(column), width);
  }
  return lines;
}

std::string wrapped_command(std::string_view lead, std::string_view command, size_t width) {
  // Inside quotes and comments, a backslash does not join lines.
  const bool may_break = command.find_first_of("'\"#\\") == std::string_view::npos;
  return fill_lines(lead, command, may_break ? width : 0, " \\");
}

}  // namespace dnstrace
