#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "base/limits.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/verify/flags.h"
#include "cli/verify/report.h"
#include "cli/wording.h"
#include "gate/baseline.h"
#include "gate/reports.h"
#include "gate/verify_project.h"
#include "kernels/real_kernels.h"

namespace skep::cli {
namespace {

// A run of the whole project makes a baseline anew, so that nothing stale stays in it.
gate::Baseline open_baseline(const VerifyCommand& command, const std::string& path) {
  const bool is_whole = command.uses_project() && command.program.empty() &&
                        command.kernels.empty() && command.architecture.empty();
  if (path.empty() || (command.updates_baseline && (is_whole || !file_exists(path)))) return {};
  if (!file_exists(path)) fail("there is no baseline at {}; make it with --update-baseline", path);
  return gate::Baseline::read(path);
}

void add_details(VerifyReport& report, const gate::GatedObject& object,
                 const VerifyCommand& command, Predictor& predictor) {
  const VerifyOptions& options = object.options;
  if (!command.old_object.empty())
    predictor.compare_with(report.verification, options, command.old_object);
  if (command.asks_kernels)
    ask_real_kernels(report.verification, options, command.image, arguments_for_guest(object));
  if (!options.verifier.finds_costs) return;
  elf::SourceFunctions functions;
  for (const std::string& path : options.workspace.objects)
    functions.merge(elf::read_source_functions(read_file(path, limits::kObjectFileBytes)));
  report.add_budgets(functions);
}

void write_report(const std::string& path, const std::function<std::string()>& make) {
  if (path.empty()) return;
  std::error_code ignored;  // Writing the file will tell of it.
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  write_file(path, bytes_in(make()));
}

std::string choose_output(const VerifyCommand& command, std::span<const VerifyReport> reports) {
  if (command.json) return as_json(reports, word_as_flag);
  const bool is_brief = command.uses_project() && command.program.empty() && !command.is_verbose &&
                        !command.explains && !command.asks_kernels;
  return is_brief ? summary_as_text(reports) : verdicts_as_text(reports, command.explains);
}

}  // namespace

void execute(const VerifyCommand& command) {
  gate::Project project = make_project(command);
  gate::Baseline baseline = open_baseline(command, project.baseline);
  for (gate::GatedObject& object : project.objects) {
    object.options.workspace.engine_options.notify = tell_user;
    verifier::Options& verifier = object.options.verifier;
    verifier.finds_costs = command.explains || !command.flame.empty();
    if (command.logs)
      verifier.log = [](std::string_view line) { write_output(printable(line) + '\n'); };
  }

  KernelSearch search = search_aloud();
  search.is_offline = command.is_offline;
  Predictor predictor(command.jobs != 0 ? command.jobs : allowed_cpus().size());
  std::vector<VerifyReport> reports = gate::verify_project(project, search, predictor);
  if (command.updates_baseline) {
    baseline.record(reports, command.program.empty());
    write_report(project.baseline, [&] { return baseline.text(); });
  }
  if (const auto missing = baseline.recall(reports);
      !missing.empty() && !project.baseline.empty()) {
    write_notice(fmt::format("{} has nothing to compare {} with, such as {}; see --update-baseline",
                             project.baseline, count_of(missing.size(), "check"), missing.front()));
  }
  for (std::size_t index = 0; index < reports.size(); ++index)
    add_details(reports[index], project.objects[index], command, predictor);

  write_report(command.flame, [&] { return budgets_as_flame_graph(reports); });
  write_report(project.junit, [&] { return gate::as_junit(reports, word_as_flag); });
  write_report(project.sarif, [&] { return gate::as_sarif(project, reports, word_as_flag); });
  write_report(project.markdown, [&] { return gate::as_markdown(reports, word_as_flag); });
  write_output(choose_output(command, reports));
  flush_output();
  if (const Tally tally = count_checks(reports); tally.failures != 0)
    refuse("{} of {} did not pass", tally.failures, count_of(tally.checks, "check"));
}

void add_verify_command(CLI::App& app) {
  add_command<VerifyCommand>(app, "verify",
                             "Tell whether each kernel will load an object, and at what cost");
}

}  // namespace skep::cli
