#include <fmt/core.h>

#include "base/error.h"
#include "base/files.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/run/progress.h"
#include "cli/run/report.h"
#include "cli/run/restore.h"
#include "cli/run/state_flags.h"
#include "cli/wording.h"
#include "kernels/obtain.h"
#include "loader/fallback.h"
#include "loader/verification.h"
#include "testing/stage.h"
#include "testing/trace.h"

namespace skep::cli {
namespace {

struct RunCommand {
  ObjectFlags object;
  StateFlags state;
  std::string program;
  std::string engine;
  std::string kernel;
  std::string world;
  std::vector<std::string> attachments;
  bool traces = false;
  bool unchecked = false;
  bool unverified = false;
  bool writes_perf_map = false;
  RunFiles files;
};

void add_flags(CLI::App& app, RunCommand& command) {
  RunFiles& files = command.files;
  app.add_option("--prog", command.program, "The program to run, if there are several")
      ->type_name("NAME");
  CLI::Option* data = app.add_option("--data", files.data, "One packet (default: 64 zero bytes)")
                          ->type_name("FILE");
  CLI::Option* capture =
      app.add_option("--pcap", files.capture,
                     "A pcap or pcapng capture, perhaps gzipped; - for standard input")
          ->type_name("FILE")
          ->excludes(data);
  app.add_option("--ctx", files.context, "The program's context, as raw bytes")->type_name("FILE");
  app.add_option("--engine", command.engine, "jit (default), interp or kernel")->type_name("NAME");
  app.add_option("--world", command.world,
                 "Simulate the tasks, clock and network that this file describes")
      ->type_name("FILE");
  app.add_option("--kernel", command.kernel, "Use the types and rules of this kernel")
      ->type_name("KERNEL");
  add_repeatable(app, "--attach", command.attachments, "OBJ[:PROG=FUNCTION]",
                 "Attach fentry, fexit or freplace programs");
  add_count(app, "--repeat", files.repeat, "Run this often on each packet");
  app.add_flag("--unchecked", command.unchecked, "Leave out the checks on memory and steps");
  add_limit_flags(app, command.object);
  add_count(app, "--threads", files.threads, "Spread the capture over cores, by flow")
      ->needs(capture);
  app.add_flag("--perf-map", command.writes_perf_map,
               "Name the JIT's code for perf, in /tmp/perf-PID.map");
  app.add_flag("--no-verify", command.unverified, "Run even what the newest kernel would reject");
  CLI::Option* out = app.add_option("--out", files.out, "Write the rewritten packet or capture")
                         ->type_name("FILE");
  app.add_flag("--omit-dropped", files.omit_dropped, "Leave dropped packets out of that capture")
      ->needs(out)
      ->needs(capture);
  add_object_flags(app, command.object);
  add_state_flags(app, command.state);
  app.add_flag("--trace", command.traces, "Show each source line, and the values that it changed")
      ->excludes("--json", "--threads", "--unchecked");
}

Attachment parse_attachment(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos || file_exists(text)) return {.path = text};
  const std::size_t equals = std::min(text.find('=', colon), text.size());
  if (equals == colon + 1 || equals + 1 == text.size())
    fail("--attach {}: expected OBJ[:PROG=FUNCTION]", text);
  return {text.substr(0, colon), text.substr(colon + 1, equals - colon - 1),
          text.substr(std::min(equals + 1, text.size()))};
}

WorkspaceOptions parse_run_flags(const RunCommand& command) {
  WorkspaceOptions options = command.object.parse();
  options.engine = command.traces ? EngineKind::kInterpreter : EngineKind::kJit;
  if (!command.engine.empty()) options.engine = find_engine(command.engine);
  if (command.traces && options.engine != EngineKind::kInterpreter)
    fail("--trace runs on the interpreter; leave --engine out");
  for (const std::string& text : command.attachments)
    options.attachments.push_back(parse_attachment(text));
  if (options.engine == EngineKind::kKernel && (!command.kernel.empty() || !command.world.empty()))
    fail("--kernel and --world are for the JIT and the interpreter; leave --engine out");
  if (!command.kernel.empty()) {
    const std::vector<AskedKernel> kernels = obtain_kernels(command.kernel, search_aloud());
    if (kernels.size() != 1) fail("--kernel {}: a run takes only one kernel", command.kernel);
    options.kernel = kernels.front();
  }
  options.engine_options.is_simulated = !command.world.empty();
  options.engine_options.checked = !command.unchecked;
  options.engine_options.writes_perf_map = command.writes_perf_map;
  options.engine_options.notify = tell_user;
  return options;
}

void notify_of_losses(const std::string& capture, const RunTotals& totals) {
  const auto notify = [&](const std::string& text) { write_notice(capture + ": " + text); };
  const auto packets = [](std::uint64_t count) { return count_of(count, "packet"); };
  std::uint64_t runts = totals.skipped;
  for (const auto& [kind, count] : totals.losses.foreign) {
    notify(fmt::format("skipped {} of {}, which is not Ethernet or IP", packets(count), kind));
    runts -= count;
  }
  if (runts != 0) notify(fmt::format("skipped {} shorter than an Ethernet header", packets(runts)));
  if (totals.cut != 0) notify("the capture kept only the start of " + packets(totals.cut));
  const std::string whole = packets(totals.runs + totals.skipped);
  if (totals.losses.was_interrupted) {
    notify("interrupted after " + whole);
  } else if (totals.losses.is_truncated) {
    notify(
        fmt::format("the file is truncated; these are the results of the {} before that", whole));
  }
}

void run_with(RunCommand command, WorkspaceOptions options) {
  const WorkspaceOptions given = options;
  testing::Trace trace([](std::string_view line) { write_output(fmt::format("{}\n", line)); });
  if (command.traces)
    options.engine_options.on_step = std::bind_front(&testing::Trace::see, &trace);
  Workspace workspace(options);
  trace.follow(workspace);
  const std::vector<EventType> event_types = command.state.parse_event_types();
  const std::unique_ptr<RunReport> report = command.state.json
                                                ? make_json_report(workspace, event_types, false)
                                                : make_text_report(workspace, event_types);
  LoadedProgram& program = workspace.load_entry(command.program);
  if (!command.state.maps.empty()) restore_state(workspace, command.state.maps, options.settings);
  // In the kernel, the kernel decides.
  if (!command.unverified && options.engine != EngineKind::kKernel) {
    std::vector<Message> doubts;
    try {
      doubts = verify_loaded(workspace);
    } catch (const Error& rejection) {
      const std::optional<Fallback> fallback = find_fallback(given, command.program);
      if (!fallback) throw;
      tell_user(rejection.message().first_line() +
                fmt::format("\n  Linux {} would reject it, so it runs {}", workspace.rules().name(),
                            fallback->description));
      return run_with(command, fallback->options);
    }
    if (!doubts.empty() && !given.engine_options.checked) {
      options = given;
      options.engine_options.checked = true;
      return run_with(command, options);
    }
    for (const Message& doubt : doubts) tell_user(doubt);
  }
  workspace.attach_tracers();
  if (!command.world.empty()) {
    testing::Stage stage(workspace.world());
    stage.apply_all(as_text(read_file(command.world, limits::kTestFileBytes)), command.world, {});
    command.files.usual_context =
        with_context(command.world, [&] { return stage.make_context(program.program()); });
  }

  ProgressLine progress;
  command.files.progress = [&](std::uint64_t packets, std::optional<double> share) {
    progress.update(packets, share);
  };
  RunTotals totals;
  try {
    totals = run_inputs(workspace, program, command.files, *report);
  } catch (const Error&) {
    trace.finish();
    flush_output();
    throw;
  }
  trace.finish();
  progress.clear();
  notify_of_losses(command.files.capture, totals);
  report->add_totals(program.program(), totals);
  report->finish();
}

void execute(const RunCommand& command) { run_with(command, parse_run_flags(command)); }

}  // namespace

void add_run_command(CLI::App& app) {
  add_command<RunCommand>(app, "run", "Run a program on a packet, a capture or a context");
}

}  // namespace skep::cli
