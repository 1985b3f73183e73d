#include <fmt/core.h>

#include "base/error.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "load/fill_maps.h"
#include "report/progress.h"
#include "report/run_report.h"
#include "report/trace.h"

namespace skep::cli {

void execute(RunCommand command) {
  if (command.engine.empty()) command.engine = command.traces ? "interp" : "jit";
  command.workspace.engine = find_engine(command.engine);
  if (command.traces && command.workspace.engine != EngineKind::kInterpreter)
    fail("--trace runs on the interpreter; leave --engine out");
  Trace trace;
  if (command.traces)
    command.workspace.engine_options.on_step = std::bind_front(&Trace::see, &trace);
  command.workspace.engine_options.checked = !command.unchecked;
  command.workspace.engine_options.notify = write_notice;
  Workspace workspace(command.workspace);
  trace.learn_names(workspace);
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
  RunTotals totals;
  try {
    totals = run_inputs(workspace, program, command.files, *report);
  } catch (const Error&) {
    trace.finish();
    throw;
  }
  trace.finish();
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
