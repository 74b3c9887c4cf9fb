// The terminal, through ncurses. It is put back as it was however the program ends.
#pragma once

#include <memory>
#include <vector>

#include "base/file.h"

struct screen;

namespace dnstrace {

struct Line {
  enum class Style : uint8_t { plain, heading, bad, good };

  std::string text;  // safe for a terminal
  Style style = Style::plain;
  bool is_chosen = false;
};

enum class Key : uint8_t { none, up, down, page_up, page_down, enter, back, quit, resized };

class Screen {
 public:
  // Call it before any thread starts or any hook is loaded, since it forks. What is logged meanwhile is
  // printed once the screen is closed.
  static Result<std::unique_ptr<Screen>> open();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  static size_t width();
  static size_t height();
  static void draw(const std::vector<Line>& lines);
  // It does not wait.
  static Key take_key();

 private:
  explicit Screen(screen* terminal) : terminal_(terminal) {}

  Status start_guard();

  screen* terminal_;
  UniqueFd guard_;  // a pipe, whose closing tells the guard that the program has ended
  pid_t guard_pid_ = -1;
  UniqueFd log_;
  UniqueFd standard_error_;
};

}  // namespace dnstrace
