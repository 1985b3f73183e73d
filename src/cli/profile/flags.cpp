#include "cli/profile/flags.h"

#include "cli/commands.h"
#include "cli/profile/output_flags.h"

namespace skep::cli {
namespace {

void add_collector_flags(CLI::App& app, ProfileCommand& command, CLI::Option* url) {
  profiler::CollectorOptions& collector = command.collector;
  add_repeatable(app, "--otlp-header", collector.headers, "NAME=VALUE", "Send this header too");
  for (CLI::Option* option : {
           app.get_option("--otlp-header"),
           app.add_option("--otlp-protocol", collector.protocol,
                          "The default is grpc on port 4317, and else http")
               ->type_name("grpc|http")
               ->check(CLI::IsMember({"grpc", "http"}).description("")),
           app.add_option("--otlp-ca", collector.authorities, "Trust these authorities")
               ->type_name("FILE"),
           app.add_option("--otlp-cert", collector.certificate, "Our own certificate")
               ->type_name("FILE"),
           app.add_option("--otlp-key", collector.key, "Its key")->type_name("FILE"),
           app.add_option("--otlp-interval", command.interval_seconds,
                          "Send this often (default: 5)")
               ->type_name("SECONDS")
               ->check(CLI::Range(0.1, 3600.0).description("")),
           add_count(app, "--otlp-queue", command.queue_length,
                     "How many profiles may wait to be sent (default: 60)"),
       }) {
    option->needs(url);
  }
}

}  // namespace

void add_session_flags(CLI::App& app, ProfileCommand& command) {
  profiler::SessionOptions& session = command.session;
  app.add_option("COMMAND", session.command, "After --: run this, and profile it and its children")
      ->type_name("");
  CLI::Option* pids = app.add_option("-p,--pid", session.pids,
                                     "Profile these processes, and the children that they start")
                          ->type_name("PID,...")
                          ->delimiter(',')
                          ->allow_extra_args(false)
                          ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  app.add_flag("--children", session.has_descendants, "Also the descendants that they have already")
      ->needs(pids);
  app.add_flag("--dump", session.is_dump, "Print every thread's stack now, instead of sampling");
  app.add_option("--cgroup", session.cgroup, "Profile this cgroup")->type_name("FOLDER");
  app.add_flag("--all", session.samples_all, "Profile the whole system");
  app.add_option("--core", session.core, "Show the stacks in this core file")->type_name("FILE");
  add_repeatable(app, "-e,--event", command.events, "EVENT[/max-stack=N,period=N/]",
                 "Sample this: cpu (the default), off-cpu, lock, alloc, page-faults, "
                 "context-switches, cycles and other counters, tracepoint:GROUP:NAME, "
                 "kprobe:FUNCTION, uprobe:FILE:FUNCTION or usdt:FILE:PROVIDER:NAME");
  app.add_option("-F,--frequency", session.samples_per_second, "Samples a second (default: 99)")
      ->type_name("HZ")
      ->check(CLI::Range(1, 100'000).description(""));
  app.add_option("-d,--duration", session.seconds, "Stop after this long")
      ->type_name("SECONDS")
      ->check(CLI::NonNegativeNumber.description(""));
  CLI::Option* off_cpu =
      app.add_flag("--off-cpu", command.off_cpu, "Sample time spent blocked instead");
  app.add_flag("--on-cpu", command.on_cpu, "With --off-cpu, sample both");
  app.add_option("--min-wait", command.shortest_wait, "Leave out shorter waits, such as 50us")
      ->type_name("TIME");
  const CLI::Validator kernel_depth = CLI::Range(0, UINT16_MAX).description("");
  add_count(app, "--max-stack", command.depths.most_frames,
            "Most frames of a stack (default: 1024)");
  app.add_option("--max-kernel-stack", command.depths.most_kernel_frames,
                 "Most of the kernel's (default: 0, for the sysctl kernel.perf_event_max_stack)")
      ->type_name("N")
      ->check(kernel_depth);
  app.add_option("--off-cpu-max-stack", command.off_cpu_frames, "As --max-stack, off the CPU alone")
      ->type_name("N")
      ->check(CLI::PositiveNumber.description(""))
      ->needs(off_cpu);
  app.add_option("--off-cpu-max-kernel-stack", command.off_cpu_kernel_frames, "Likewise")
      ->type_name("N")
      ->check(kernel_depth)
      ->needs(off_cpu);
  app.add_flag("--all-frames", session.keeps_all_frames,
               "Keep a language runtime's dispatch frames");
  app.add_option("--engine", command.engine,
                 "kernel or jit (default: the kernel, if it is allowed)")
      ->type_name("NAME");
  app.add_option("--source", command.source,
                 "Of the jit engine's samples (default: perf, if it is allowed)")
      ->type_name("perf|ptrace")
      ->check(CLI::IsMember({"perf", "ptrace"}).description(""));
  app.add_flag("--debug-unwinder", session.prints, "Make the unwinder print each step");
}

namespace {

void add_flags(CLI::App& app, ProfileCommand& command) {
  add_session_flags(app, command);
  add_output_flags(app, command.output, "profile.html");
  add_collector_flags(app, command,
                      app.add_option("--otlp", command.collector.url,
                                     "Send profiles to this OpenTelemetry collector, or to that in "
                                     "OTEL_EXPORTER_OTLP_ENDPOINT")
                          ->type_name("URL|env")
                          ->excludes("--format")
                          ->excludes("--output"));
}

}  // namespace

void add_profile_command(CLI::App& app, int& status) {
  CLI::App* subcommand =
      app.add_subcommand("profile", "Show where a process or the system spends its time");
  const auto command = std::make_shared<ProfileCommand>();
  add_flags(*subcommand, *command);
  subcommand->callback([command, &status] { status = profile(*command); });
}

}  // namespace skep::cli
