#include "cli/command_line.h"

#include <csignal>
#include <new>

#include "base/error.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/wording.h"

namespace skep::cli {
namespace {

constexpr int kAnswerIsNo = 1;
constexpr int kBadUsageOrInput = 2;

int parse_and_execute(int argc, char** argv) {
  CLI::App app("Links, verifies and runs compiled BPF objects, in the Linux kernel or without it.",
               "skep");
  app.set_version_flag("--version", "skep " SKEP_VERSION);
  app.require_subcommand(0, 1);
  int status = 0;
  add_inspect_command(app);
  add_link_command(app);
  add_skeleton_command(app);
  add_verify_command(app);
  add_kernel_command(app);
  add_run_command(app);
  add_test_command(app);
  add_exec_command(app);
  add_attach_command(app);
  add_profile_command(app, status);
  add_top_command(app, status);
  add_report_command(app);
  add_diff_command(app);
  add_manual_command(app);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty())
      fail(
          "name a command: inspect, link, verify, kernel, run, test, exec, attach, profile, top, "
          "report or diff (see --help)");
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) fail("{} (see --help)", error.what());
    app.exit(error);
  }
  flush_output();
  return status;
}

}  // namespace

int run_command_line(int argc, char** argv) {
  // A closed pipe must unwind the stack like any other failure, so that nothing stays attached.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  try {
    return parse_and_execute(argc, argv);
  } catch (const Error& error) {
    tell_user(error.message());
    return error.kind() == ErrorKind::kRefused ? kAnswerIsNo : kBadUsageOrInput;
  } catch (const std::bad_alloc&) {
    write_notice("out of memory");
  } catch (const std::exception& error) {
    write_notice(std::string("internal error: ") + error.what());
  }
  return kBadUsageOrInput;
}

}  // namespace skep::cli
