#include <sys/resource.h>
#include <sys/wait.h>

#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/verify/report.h"
#include "cli/wording.h"
#include "exec/save.h"
#include "exec/supervisor.h"
#include "formats/lcov.h"
#include "gate/reports.h"
#include "kernels/obtain.h"
#include "testing/report.h"

namespace skep::cli {
namespace {

struct ExecCommand {
  exec::Options options;
  std::string kernel;
  std::string other_kernels;
  std::string transport;
  std::string report;
  std::string junit;
  std::string folder;
  std::string lcov;
  std::optional<double> most_percent;

  bool judges() const { return !other_kernels.empty() || most_percent; }
};

void add_flags(CLI::App& app, ExecCommand& command) {
  const auto add = [&](const char* name, auto& value, const char* value_name, const char* help) {
    return app.add_option(name, value, help)->type_name(value_name);
  };
  add("COMMAND", command.options.command, "", "The application, after --")->required();
  add("--kernel", command.kernel, "KERNEL", "Show it this kernel's release, types and rules");
  add("--also-verify", command.other_kernels, "KERNEL,...|all",
      "Judge each program that it loads on these too");
  add("--budget", command.most_percent, "PERCENT",
      "Fail if a program takes more of the verifier's budget")
      ->check(CLI::Range(0.0, 100.0).description(""));
  add("--report", command.report, "FILE", "Write the verdicts and costs as JSON");
  add("--junit", command.junit, "FILE", "Write them as JUnit XML");
  add("--save", command.folder, "FOLDER", "Keep each program as an object, for `skep verify`");
  add("--events", command.options.events, "FILE", "Drive its hooks with a test file's statements");
  add("--pcap", command.options.capture, "FILE", "Send these packets to its programs");
  app.add_flag("--coverage", command.options.covers, "Write line and branch coverage to lcov.info");
  add("--lcov", command.lcov, "FILE", "Write it to this file instead");
  add("--transport", command.transport, "NAME", "ptrace, even where a notification would do")
      ->check(CLI::IsMember({"auto", "ptrace"}).description(""));
}

// Opened first, so that a path that cannot be written is found before the command runs.
class LateReport {
 public:
  explicit LateReport(const std::string& path) {
    if (!path.empty()) file_.emplace(path);
  }

  void write(const std::function<std::string()>& make) {
    if (!file_) return;
    file_->write(bytes_in(make()));
    file_->commit();
  }

 private:
  std::optional<AtomicFile> file_;
};

// The supervisor's threads are still running, so nothing may be destroyed.
[[noreturn]] void end_like(int status) {
  if (WIFSIGNALED(status)) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    static_cast<void>(std::signal(WTERMSIG(status), SIG_DFL));
    sigset_t none;
    sigemptyset(&none);
    sigaddset(&none, WTERMSIG(status));
    pthread_sigmask(SIG_UNBLOCK, &none, nullptr);
    static_cast<void>(raise(WTERMSIG(status)));
  }
  _exit(WEXITSTATUS(status));
}

// Standard output is the command's.
void tell_verdicts(std::string_view heading, std::span<const VerifyReport> reports, bool explains) {
  write_notice(fmt::format("{}:\n{}", heading, trim(verdicts_as_text(reports, explains))));
}

void explain_rejection(const AskedKernel& kernel, const exec::Load& load, const Target& types) {
  const bool is_too_large = load.verdict.statistics.processed > verifier::kBudget;
  VerifyReport report{exec::judge({&load, 1}, {&kernel, 1}, types, is_too_large)};
  if (is_too_large) report.add_budgets({});
  tell_verdicts("a program is rejected", {&report, 1}, is_too_large);
}

void execute(ExecCommand command) {
  exec::Options& options = command.options;
  std::vector<AskedKernel> kernels = obtain_kernels(command.kernel, search_aloud());
  if (kernels.size() != 1) fail("--kernel takes one kernel; give others to --also-verify");
  if (!command.kernel.empty()) options.kernel = kernels[0];
  if (!command.other_kernels.empty()) {
    for (AskedKernel& other : obtain_kernels(command.other_kernels, search_aloud())) {
      if (other.profile.name() != kernels[0].profile.name()) kernels.push_back(std::move(other));
    }
  }
  if (options.covers && command.lcov.empty()) command.lcov = "lcov.info";
  options.covers = !command.lcov.empty();
  options.must_trap = command.transport == "ptrace";
  options.keeps_programs = command.judges() || !command.report.empty() || !command.junit.empty() ||
                           !command.folder.empty();
  options.notify = tell_user;
  options.on_rejection = std::bind_front(explain_rejection, kernels[0]);
  LateReport json(command.report);
  LateReport junit(command.junit);
  LateReport lcov(command.lcov);
  if (std::error_code error; !command.folder.empty() &&
                             !std::filesystem::create_directories(command.folder, error) && error)
    fail("{}: {}", command.folder, error.message());

  exec::Supervisor supervisor(options);
  allow_descriptors();  // We keep one for each of the command's.
  int status = 0;
  int own_status = 0;
  try {
    status = supervisor.run();
    const std::vector<exec::Load> loads = supervisor.list_loads();
    std::array reports{VerifyReport{exec::judge(loads, kernels, supervisor.types()),
                                    {.most_percent = command.most_percent}}};
    reports[0].verification.object = options.command[0];
    json.write([&] { return as_json(reports, word_as_flag); });
    junit.write([&] { return gate::as_junit(reports, word_as_flag); });
    lcov.write([&] { return write_lcov(supervisor.coverage()); });
    if (!command.folder.empty()) {
      for (const std::string& path :
           save_programs(loads, kernels[0], supervisor.types(), command.folder))
        write_notice(path + " is not judged exactly as the program that was loaded");
    }
    if (command.judges() && loads.empty()) write_notice("the command loaded no program");
    if (command.judges() && !loads.empty()) tell_verdicts("the command's programs", reports, false);
    if (command.judges() && count_checks(reports).failures != 0) own_status = 1;
    if (supervisor.has_failed_events()) own_status = 2;
  } catch (const Error& error) {
    tell_user(error.message());
    own_status = 2;
  }
  end_like(status != 0 ? status : W_EXITCODE(own_status, 0));
}

}  // namespace

// The limit on descriptors is raised only once the command has inherited its own.
void add_exec_command(CLI::App& app) {
  CLI::App* subcommand =
      app.add_subcommand("exec", "Run any BPF application on our own kernel, without root");
  const auto command = std::make_shared<ExecCommand>();
  add_flags(*subcommand, *command);
  subcommand->callback([command] { execute(*command); });
}

}  // namespace skep::cli
