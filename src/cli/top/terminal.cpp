#include "cli/top/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/output.h"

namespace skep::cli {
namespace {

// The alternate screen, with no cursor and no wrapping of long lines.
constexpr std::string_view kEnterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l";

}  // namespace

bool Terminal::is_available() {
  return isatty(STDOUT_FILENO) == 1 && tcgetpgrp(STDIN_FILENO) == getpgrp();
}

Terminal::Terminal() {
  if (tcgetattr(STDIN_FILENO, &saved_) != 0) fail_with_errno("cannot use the terminal");
  termios raw = saved_;
  raw.c_lflag &= ~(ICANON | ECHO);
  raw.c_cc[VMIN] = raw.c_cc[VTIME] = 0;
  raw.c_cc[VSUSP] = _POSIX_VDISABLE;  // The shell would get the terminal as we have it.
  write_output(kEnterScreen);
  flush_output();
  tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

Terminal::~Terminal() {
  tcsetattr(STDIN_FILENO, TCSANOW, &saved_);
  std::ignore = write(STDOUT_FILENO, kLeaveScreen.data(), kLeaveScreen.size());
}

Terminal::Size Terminal::size() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row == 0) return {};
  return {window.ws_row, window.ws_col};
}

// A command that shares the terminal may have made reads wait again.
std::string Terminal::read_keys() {
  int waiting = 0;
  if (ioctl(STDIN_FILENO, FIONREAD, &waiting) != 0 || waiting == 0) return "";
  std::array<char, 64> keys{};
  const ssize_t count = read(STDIN_FILENO, keys.data(), keys.size());
  return {keys.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

void Terminal::draw(const std::vector<std::string>& lines) {
  std::string text = "\x1b[H";
  for (std::size_t i = 0; i < std::min(lines.size(), size().rows); ++i)
    text += fmt::format("{}\x1b[2K{}", i == 0 ? "" : "\r\n", lines[i]);
  write_output(text + "\x1b[J");
  flush_output();
}

}  // namespace skep::cli
