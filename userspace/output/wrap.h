// Fits text to a terminal's width. A width of zero leaves it whole.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dnstrace {

// Colours take no room.
size_t columns_of(std::string_view text);
// `text` follows `lead`, and its later lines are indented as far. It ends with a newline.
std::string wrapped(std::string_view lead, std::string_view text, size_t width);
// For help and lists. The later lines of each begin under its last column, which follows two spaces.
std::string wrapped_table(std::string_view text, size_t width);
// The same as wrapped() for a shell command, which still runs when it is pasted.
std::string wrapped_command(std::string_view lead, std::string_view command, size_t width);

}  // namespace dnstrace
