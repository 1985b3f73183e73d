#include <fmt/core.h>

#include "base/error.h"
#include "base/files.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "profile/export/agent.h"
#include "profile/session.h"
#include "report/profile_report.h"

namespace skep::cli {
namespace {

profile::SessionOptions session_options(const ProfileCommand& command) {
  profile::SessionOptions options = command.session;
  if (!command.engine.empty()) options.engine = find_engine(command.engine);
  options.events = {command.on_cpu || !command.off_cpu, command.off_cpu};
  options.most_frames[1] = command.off_cpu_frames.value_or(options.most_frames[0]);
  options.most_kernel_frames[1] =
      command.off_cpu_kernel_frames.value_or(options.most_kernel_frames[0]);
  options.notify = write_notice;
  return options;
}

std::string describe_target(const profile::SessionOptions& options) {
  if (options.pid != 0) return fmt::format("process {}", options.pid);
  return options.samples_all ? "all processes"
                             : join(options.command, " ") + options.cgroup + options.core;
}

void announce(const profile::Session& session, const profile::SessionOptions& options) {
  if (options.command.empty() && options.core.empty() && !options.seconds)
    write_notice(fmt::format("profiling {} on the {} engine; Ctrl-C ends it",
                             describe_target(options), name_of(session.engine())));
}

int record(const ProfileCommand& command, const profile::SessionOptions& options) {
  const ProfileFormat format = choose_format(command.format, command.output);
  std::string path = command.output;
  if (path.empty() && format != ProfileFormat::kFolded)
    path = format == ProfileFormat::kHtml ? "profile.html" : "profile.pprof";
  // A path that cannot be written should cost no run.
  std::optional<AtomicFile> file;
  if (!path.empty() && path != "-") file.emplace(path);
  profile::Session session(options);
  announce(session, options);
  session.run();
  profile::Profile taken = session.take();
  profile::Namer namer;
  finish(taken, namer, options);
  const std::string contents =
      as_format(taken, format, describe_target(options), command.with_lines);
  if (file) {
    file->write(bytes_in(contents));
    file->commit();
  } else {
    write_output(contents);
    flush_output();
  }
  // Standard output is the command's.
  const std::string table = as_text(taken);
  write_notice(fmt::format("{}, on the {} engine{}{}", summarise(taken), name_of(session.engine()),
                           file ? "; wrote " + path : "",
                           table.empty() ? "" : '\n' + table.substr(0, table.size() - 1)));
  return session.close();
}

int export_to_collector(const ProfileCommand& command, const profile::SessionOptions& options) {
  profile::Collector collector(command.collector);
  profile::Session session(options);
  profile::Namer namer;
  profile::Agent agent(
      std::move(collector), command.queue_length,
      [&](profile::Profile& each) { finish(each, namer, options); }, write_notice);
  announce(session, options);
  std::uint64_t lost = 0;
  for (bool goes_on = true; goes_on;) {
    goes_on = session.run(command.interval_seconds);
    profile::Profile taken = session.take();
    lost += taken.lost;
    agent.submit(std::move(taken));
  }
  const profile::AgentTally tally = agent.close();
  write_notice(fmt::format("{} sent, {} dropped, {} lost, on the {} engine",
                           count_of(tally.sent, "sample"), tally.dropped, lost,
                           name_of(session.engine())));
  const int status = session.close();
  if (status == 0 && tally.sent == 0 && tally.dropped != 0) fail("nothing reached the collector");
  return status;
}

}  // namespace

int execute(const ProfileCommand& command) {
  const profile::SessionOptions options = session_options(command);
  return command.collector.url.empty() ? record(command, options)
                                       : export_to_collector(command, options);
}

}  // namespace skep::cli
