#include <fmt/core.h>

#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "load/fill_maps.h"
#include "report/progress.h"
#include "report/run_report.h"

namespace skep::cli {

void execute(RunCommand command) {
  command.workspace.engine = find_engine(command.engine);
  command.workspace.engine_options.checked = !command.unchecked;
  command.workspace.engine_options.notify = write_notice;
  Workspace workspace(command.workspace);
  const std::unique_ptr<RunReport> report =
      command.json ? make_json_report(workspace, command.event_types, false)
                   : make_text_report(workspace, command.event_types);
  LoadedProgram& program = workspace.load_entry(command.program);
  if (!command.maps.empty()) fill_maps(workspace, command.maps);
  // In the kernel, the kernel decides.
  if (!command.unverified && command.workspace.engine != EngineKind::kKernel) {
    const std::vector<std::string> doubts = verify_loaded(workspace);
    if (!doubts.empty() && command.unchecked) {
      command.unchecked = false;
      execute(command);
      return;
    }
    for (const std::string& doubt : doubts) write_notice(doubt);
  }
  workspace.attach_tracers();

  ProgressLine progress;
  command.files.progress = [&](std::uint64_t packets, std::optional<double> share) {
    progress.update(packets, share);
  };
  const RunTotals totals = run_inputs(workspace, program, command.files, *report);
  progress.clear();
  if (totals.skipped != 0)
    write_notice(fmt::format("{}: skipped {} shorter than an Ethernet header",
                             command.files.capture, count_of(totals.skipped, "packet")));
  if (totals.cut != 0)
    write_notice(fmt::format("{}: the capture kept only the start of {}", command.files.capture,
                             count_of(totals.cut, "packet")));
  report->add_totals(program.program(), totals);
  report->finish();
}

}  // namespace skep::cli
