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
#include "testing/literals.h"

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
  const bool wants_off_cpu = o.events.contains(profiler::Event::kOffCpu);
  if (!o.core.empty() && (wants_kernel || wants_off_cpu))
    fail("--core goes with neither --engine kernel nor --off-cpu");
  if (o.is_dump && (wants_kernel || wants_off_cpu || !o.command.empty()))
    fail("--dump goes with none of --engine kernel, --off-cpu and a command");
  if ((o.is_dump || !o.core.empty()) && o.events.rbegin()->first != profiler::Event::kOnCpu)
    fail("--dump and --core show stacks, and sample no event");
  if (const profiler::EventSpec* event = find_privileged(o.events);
      event != nullptr && (o.source || (o.engine && !wants_kernel)))
    fail("event {} needs the kernel engine, which takes root", event->name);
  if (o.source && wants_kernel) fail("--source is for the jit engine, not the kernel's");
  if (o.source == profiler::Source::kPerf && o.command.empty() && o.pids.empty())
    fail("--source perf needs a command or -p");
}

profiler::EventSpecs choose_events(const ProfileCommand& command) {
  profiler::EventSpec defaults = command.depths;
  defaults.period = 1'000'000'000 / command.session.samples_per_second;
  profiler::EventSpecs events;
  for (const std::string& text : command.events) add_events(events, text, defaults);
  if ((command.on_cpu || (events.empty() && !command.off_cpu)) &&
      !events.contains(profiler::Event::kOnCpu))
    add_events(events, "cpu", defaults);
  defaults.most_frames = command.off_cpu_frames.value_or(defaults.most_frames);
  defaults.most_kernel_frames = command.off_cpu_kernel_frames.value_or(defaults.most_kernel_frames);
  if (command.off_cpu) add_events(events, "off-cpu", defaults);
  return events;
}

std::uint64_t parse_shortest_wait(const std::string& text, const profiler::EventSpecs& events) {
  if (!events.contains(profiler::Event::kOffCpu) && !events.contains(profiler::Event::kLock))
    fail("--min-wait is for the events off-cpu and lock");
  if (text != "0" && parse_unsigned(text))
    fail("--min-wait {}: give a unit, as in {}us", text, text);
  return with_context("--min-wait", [&] { return testing::parse_time(text); });
}

}  // namespace

profiler::SessionOptions session_options(const ProfileCommand& command) {
  profiler::SessionOptions options = command.session;
  if (!command.engine.empty()) options.engine = find_engine(command.engine);
  if (!command.source.empty())
    options.source = command.source == "perf" ? profiler::Source::kPerf : profiler::Source::kPtrace;
  options.events = choose_events(command);
  if (!command.shortest_wait.empty())
    options.shortest_wait_ns = parse_shortest_wait(command.shortest_wait, options.events);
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
