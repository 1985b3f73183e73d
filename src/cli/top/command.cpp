#include <unistd.h>

#include <cmath>
#include <csignal>

#include "base/error.h"
#include "base/host.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/profile/command.h"
#include "cli/profile/flags.h"
#include "cli/top/board.h"
#include "profiler/session.h"

namespace skep::cli {
namespace {

struct TopCommand {
  ProfileCommand profile;
  double interval_seconds = 1;
  double window_seconds = 5;
};

// On a terminal it redraws one screen. Elsewhere it prints a table for each interval.
class TopRun {
 public:
  explicit TopRun(const TopCommand& command)
      : command_(command), options_(session_options(command.profile)) {
    if (options_.is_dump || !options_.core.empty())
      fail("top goes with neither --dump nor --core: use skep profile");
  }

  int run() {
    profiler::Session session(options_);
    if (Terminal::is_available()) terminal_.emplace();
    Board board(session.describe_target(),
                std::max(1L, std::lround(command_.window_seconds / command_.interval_seconds)));
    profiler::Symbolizer symbolizer({.keeps_files = true});
    for (bool goes_on = true; goes_on;) {
      goes_on = terminal_ ? run_with_keys(session, board) : session.run(command_.interval_seconds);
      profiler::Profile taken = session.take();
      finish(taken, symbolizer, options_);
      board.add(taken);
      // The last table stays on the screen.
      if (!goes_on) terminal_.reset();
      if (!terminal_) write_output(join(board.lines(kPrinted), "\n") + (goes_on ? "\n\n" : "\n"));
      flush_output();
    }
    const int status = session.close();
    return has_quit_ ? 0 : status;
  }

 private:
  static constexpr Terminal::Size kPrinted{.rows = 17, .columns = SIZE_MAX};
  static constexpr double kKeySeconds = 0.05;

  bool run_with_keys(profiler::Session& session, Board& board) {
    const auto end_ns = clock_ns() + static_cast<std::uint64_t>(command_.interval_seconds * 1e9);
    for (std::optional<Terminal::Size> drawn; clock_ns() < end_ns;) {
      const std::string keys = Terminal::read_keys();
      for (const char key : keys) {
        // The session takes the signal as a request to end, and passes it on to its command.
        if (key == 'q' && !board.is_typing() && !std::exchange(has_quit_, true))
          kill(getpid(), SIGTERM);
        board.press(key);
      }
      const Terminal::Size size = Terminal::size();
      if (!keys.empty() || drawn != size) {
        std::vector<std::string> lines = board.lines({size.rows - 1, size.columns});
        lines.resize(size.rows - 1);
        lines.push_back(fmt::format("\x1b[7m{}\x1b[m", Board::kKeys));
        Terminal::draw(lines);
        drawn = size;
      }
      if (!session.run(kKeySeconds)) return false;
    }
    return true;
  }

  const TopCommand& command_;
  profiler::SessionOptions options_;
  std::optional<Terminal> terminal_;
  bool has_quit_ = false;
};

}  // namespace

void add_top_command(CLI::App& app, int& status) {
  CLI::App* top = app.add_subcommand("top", "Show the busiest functions as they change");
  const auto command = std::make_shared<TopCommand>();
  add_session_flags(*top, command->profile);
  const CLI::Validator seconds = CLI::Range(0.1, 3600.0).description("");
  top->add_option("--interval", command->interval_seconds, "Refresh this often (default: 1)")
      ->type_name("SECONDS")
      ->check(seconds);
  top->add_option("--window", command->window_seconds, "Show this much of the past (default: 5)")
      ->type_name("SECONDS")
      ->check(seconds);
  top->callback([command, &status] { status = TopRun(*command).run(); });
}

}  // namespace skep::cli
