#include "top/screen.h"

// Its macros have names such as erase and move.
#define NCURSES_NOMACROS
#include <curses.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

namespace dnstrace {
namespace {

constexpr int kEscape = 27;
constexpr int kEscapeMilliseconds = 25;
constexpr short kBadColour = 1;
constexpr short kGoodColour = 2;
constexpr size_t kMostLogBytes = 1 << 20;

tcflag_t local_modes() {
  termios modes{};
  tcgetattr(STDIN_FILENO, &modes);
  return modes.c_lflag;
}

// SIGKILL and a crash leave the program no chance to do this itself.
[[noreturn]] void guard_terminal(int pipe) {
  const tcflag_t own_modes = local_modes();
  for (const int number : {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGTTOU, SIGWINCH})
    std::signal(number, SIG_IGN);
  char all_is_well = 0;
  if (read(pipe, &all_is_well, 1) == 0) {
    // The shell may have set the modes for its prompt already.
    if (local_modes() != own_modes) def_shell_mode();
    endwin();
  }
  _exit(0);
}

attr_t attributes_of(const Line& line) {
  const attr_t chosen = line.is_chosen ? A_REVERSE : A_NORMAL;
  switch (line.style) {
    case Line::Style::heading:
      return chosen | A_BOLD;
    case Line::Style::bad:
      return chosen | COLOR_PAIR(kBadColour);
    case Line::Style::good:
      return chosen | COLOR_PAIR(kGoodColour);
    case Line::Style::plain:
      break;
  }
  return chosen;
}

}  // namespace

Result<std::unique_ptr<Screen>> Screen::open() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0)
    return Error{"top needs a terminal; 'dnstrace trace' prints to a pipe or a file"};
  const char* type = std::getenv("TERM");
  SCREEN* terminal = newterm(type, stdout, stdin);
  const Error unusable{
      fmt::format("top cannot draw on a terminal of type '{}'; try TERM=xterm", type != nullptr ? type : "")};
  if (terminal == nullptr) return unusable;
  std::unique_ptr<Screen> own(new Screen(terminal));
  if (const char* cursor_motion = tigetstr("cup"); cursor_motion == nullptr) return unusable;
  cbreak();
  noecho();
  nodelay(stdscr, TRUE);
  keypad(stdscr, TRUE);
  set_escdelay(kEscapeMilliseconds);
  curs_set(0);
  // Ctrl-S would hold up the tracer with the drawing.
  termios modes{};
  tcgetattr(STDIN_FILENO, &modes);
  modes.c_iflag &= ~IXON;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  def_prog_mode();
  if (const char* plain = std::getenv("NO_COLOR"); (plain == nullptr || *plain == '\0') && has_colors()) {
    start_color();
    use_default_colors();
    init_pair(kBadColour, COLOR_RED, -1);
    init_pair(kGoodColour, COLOR_GREEN, -1);
  }
  refresh();
  if (const Status status = own->start_guard(); !status) return status.error();
  if (isatty(STDERR_FILENO) != 0) {
    own->log_ = UniqueFd(memfd_create("log", MFD_CLOEXEC));
    own->standard_error_ = UniqueFd(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
    dup2(own->log_.get(), STDERR_FILENO);
  }
  return own;
}

Status Screen::start_guard() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return system_error("pipe", errno);
  const UniqueFd read_end(ends[0]);
  guard_ = UniqueFd(ends[1]);
  guard_pid_ = fork();
  if (guard_pid_ != 0) return guard_pid_ > 0 ? Status() : system_error("fork", errno);
  close(ends[1]);
  guard_terminal(ends[0]);
}

Screen::~Screen() {
  endwin();
  delscreen(terminal_);
  if (guard_pid_ > 0 && write_all(guard_.get(), "!") == 0) waitpid(guard_pid_, nullptr, 0);
  if (!standard_error_) return;
  dup2(standard_error_.get(), STDERR_FILENO);
  lseek(log_.get(), 0, SEEK_SET);
  if (const auto logged = read_all(log_.get(), kMostLogBytes)) write_all(STDERR_FILENO, *logged);
}

size_t Screen::width() {
  return std::max(COLS, 1);
}

size_t Screen::height() {
  return std::max(LINES, 1);
}

void Screen::draw(const std::vector<Line>& lines) {
  erase();
  for (size_t row = 0; row < std::min(lines.size(), height()); row++) {
    // The locale is not set, so each byte takes a column.
    std::string text = lines[row].text;
    for (char& letter : text) letter = (letter & 0x80) != 0 ? '?' : letter;
    text.resize(width(), ' ');
    attr_set(attributes_of(lines[row]),
             static_cast<short>(PAIR_NUMBER(static_cast<int>(attributes_of(lines[row])))), nullptr);
    mvaddstr(static_cast<int>(row), 0, text.c_str());
  }
  refresh();
}

Key Screen::take_key() {
  for (int key = getch(); key != ERR; key = getch()) {
    if (key == KEY_UP || key == 'k') return Key::up;
    if (key == KEY_DOWN || key == 'j') return Key::down;
    if (key == KEY_PPAGE) return Key::page_up;
    if (key == KEY_NPAGE || key == ' ') return Key::page_down;
    if (key == KEY_ENTER || key == '\n' || key == '\r') return Key::enter;
    if (key == kEscape || key == KEY_LEFT || key == KEY_BACKSPACE) return Key::back;
    if (key == 'q' || key == 'Q') return Key::quit;
    if (key == KEY_RESIZE) return Key::resized;
  }
  return Key::none;
}

}  // namespace dnstrace
