#include <fmt/core.h>

#include <algorithm>
#include "base/error.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/profile/command.h"
#include "cli/profile/coverage.h"
#include "cli/profile/export.h"
#include "cli/profile/formats.h"
#include "cli/wording.h"
#include "profiler/export/report.h"
#include "profiler/export/thread_dump.h"
#include "profiler/session.h"

namespace skep::cli {
namespace {

void check_flags_agree(const profiler::SessionOptions& o) {
  const auto targets = {!o.command.empty(), !o.pids.empty(), !o.cgroup.empty(), o.samples_all,
                        !o.core.empty()};
  if (std::ranges::count(targets, true) != 1)
    fail(
        "say what to profile with just one of -- COMMAND, -p PID, --cgroup PATH, --all and --core "
        "FILE");
  const bool wants_kernel = o.engine == EngineKind::kKernel;
  const bool wants_off_cpu = o.events[static_cast<std::size_t>(profiler::Event::kOffCpu)];
  if (!o.core.empty() && (wants_kernel || wants_off_cpu))
    fail("--core goes with neither --engine kernel nor --off-cpu");
  if (o.is_dump && (wants_kernel || wants_off_cpu || !o.command.empty()))
    fail("--dump goes with none of --engine kernel, --off-cpu and a command");
  if (o.source && wants_kernel) fail("--source is for the jit engine, not the kernel's");
  if (o.source == profiler::Source::kPerf && o.command.empty() && o.pids.empty())
    fail("--source perf needs a command or -p");
}

}  // namespace

profiler::SessionOptions session_options(const ProfileCommand& command) {
  profiler::SessionOptions options = command.session;
  if (!command.engine.empty()) options.engine = find_engine(command.engine);
  if (!command.source.empty())
    options.source = command.source == "perf" ? profiler::Source::kPerf : profiler::Source::kPtrace;
  options.events = {command.on_cpu || !command.off_cpu, command.off_cpu};
  options.most_frames[1] = command.off_cpu_frames.value_or(options.most_frames[0]);
  options.most_kernel_frames[1] =
      command.off_cpu_kernel_frames.value_or(options.most_kernel_frames[0]);
  options.notify = tell_user;
  check_flags_agree(options);
  return options;
}

namespace {

int record(const ProfileCommand& command, const profiler::SessionOptions& options) {
  ProfileOutput output(command.output, ProfileFormat::kHtml);
  profiler::Session session(options);
  session.announce();
  session.run();
  profiler::Profile taken = session.take();
  profiler::Symbolizer symbolizer;
  finish(taken, symbolizer, options);
  output.write(taken, session.describe_target());
  // Standard output is the command's.
  const std::string table = tabulate_functions(taken);
  write_notice(fmt::format("{}, on the {} engine{}{}", summarise(taken), name_of(session.engine()),
                           output.path().empty() ? "" : "; wrote " + output.path(),
                           table.empty() ? "" : '\n' + table.substr(0, table.size() - 1)));
  CoverageWatch().check(session);
  return session.close();
}

int print_stacks(const profiler::SessionOptions& options) {
  profiler::Session session(options);
  session.run();
  profiler::Profile taken = session.take();
  profiler::Symbolizer symbolizer;
  finish(taken, symbolizer, options);
  write_output(as_thread_dump(taken));
  return 0;
}

}  // namespace

int profile(const ProfileCommand& command) {
  const profiler::SessionOptions options = session_options(command);
  if (options.is_dump && command.output.path.empty() && command.output.format.empty() &&
      command.collector.url.empty())
    return print_stacks(options);
  return command.collector.url.empty() ? record(command, options)
                                       : export_to_collector(command, options);
}

}  // namespace skep::cli
