#include <unistd.h>

#include <array>
#include <charconv>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/profile/output_flags.h"
#include "profiler/export/stored.h"
#include "profiler/filter.h"

namespace skep::cli {
namespace {

struct ReportCommand {
  std::string path;
  profiler::Filter filter;
  std::string from;
  std::string to;
  std::vector<std::string> labels;
  bool has_no_times = false;
  OutputFlags output{.most_functions = 30};
};

void add_flags(CLI::App& app, ReportCommand& command) {
  profiler::Filter& filter = command.filter;
  const auto add = [&](const char* name, std::string& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type);
  };
  add("FILE", command.path, "", "A file of pprof or folded stacks")->required();
  add("-e,--event", filter.event, "EVENT", "Only this event, or this sample type of pprof's");
  add("--from", command.from, "TIME", "Only from this long after the start, as in 1.5s or 200ms");
  add("--to", command.to, "TIME", "Only until this long after the start");
  add("--thread", filter.thread, "TID|REGEX", "Only these threads");
  add("--process", filter.process, "PID|REGEX", "Only these processes");
  add_repeatable(app, "--label", command.labels, "NAME=REGEX", "Only samples with such a label");
  add("--focus", filter.focus, "REGEX", "Only stacks that have such a function");
  add("--ignore", filter.ignore, "REGEX", "No stack that has such a function");
  add("--hide", filter.hide, "REGEX", "Give such functions' costs to their callers");
  app.add_flag("--no-times", command.has_no_times, "Merge equal samples, for a smaller file");
  add_output_flags(app, command.output, "a table, on standard output");
  add_count(app, "--top", command.output.most_functions, "Functions in a table (default: 30)");
}

std::optional<std::uint64_t> parse_offset_ns(std::string_view flag, const std::string& text) {
  if (text.empty()) return std::nullopt;
  constexpr auto kNsIn = std::to_array<std::pair<std::string_view, double>>(
      {{"", 1e9}, {"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}});
  double number = -1;
  const char* end = text.data() + text.size();
  const std::string_view unit(std::from_chars(text.data(), end, number).ptr, end);
  for (const auto& [name, ns] : kNsIn) {
    if (unit == name && number >= 0 && number * ns < 9e18) return std::llround(number * ns);
  }
  fail("{} {}: give a time since the profile's start, such as 1.5s, 200ms or 2m", flag, text);
}

profiler::Filter make_filter(const ReportCommand& command) {
  profiler::Filter filter = command.filter;
  filter.from_ns = parse_offset_ns("--from", command.from);
  filter.to_ns = parse_offset_ns("--to", command.to);
  if (filter.to_ns && *filter.to_ns <= filter.from_ns.value_or(0))
    fail("--to {} is not after {}", command.to, filter.from_ns ? "--from" : "the start");
  for (const std::string& label : command.labels) {
    const std::size_t equals = label.find('=');
    if (equals == std::string::npos) fail("--label {}: give NAME=REGEX", label);
    filter.labels.emplace_back(label.substr(0, equals), label.substr(equals + 1));
  }
  return filter;
}

void execute(const ReportCommand& command) {
  const profiler::Filter filter = make_filter(command);
  OutputFlags flags = command.output;
  if (flags.path.empty() && isatty(STDOUT_FILENO) == 0) flags.path = "-";
  ProfileOutput output(flags, ProfileFormat::kText);
  std::error_code absent;
  if (flags.path.empty() && std::filesystem::equivalent(output.path(), command.path, absent))
    fail("{} would be replaced; name the output with -o", command.path);
  profiler::Profile profile = profiler::read_profile(command.path).profile;
  const bool had_samples = !profile.samples.empty();
  with_context(command.path, [&] { apply_filter(profile, filter); });
  if (had_samples && profile.samples.empty()) write_notice("no sample passes the filters");
  if (command.has_no_times) profile.timeline = {};
  output.write(profile, command.path);
  if (!output.path().empty())
    write_notice(fmt::format("{}; wrote {}", summarise(profile), output.path()));
}

}  // namespace

void add_report_command(CLI::App& app) {
  add_command<ReportCommand>(app, "report", "Filter a profile, and write it in any format");
}

}  // namespace skep::cli
