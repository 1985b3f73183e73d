#include <cmath>

#include "base/error.h"
#include "base/files.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/profile/formats.h"
#include "profiler/export/difference.h"

namespace skep::cli {
namespace {

struct DiffCommand {
  std::string before;
  std::string after;
  std::string output;
  std::string sample_type;
  std::optional<double> most_growth_percent;
};

void add_flags(CLI::App& app, DiffCommand& command) {
  app.add_option("OLD", command.before, "A file of pprof or folded stacks")
      ->required()
      ->type_name("");
  app.add_option("NEW", command.after, "Another")->required()->type_name("");
  app.add_option("-o,--output", command.output,
                 "Also write a flame graph, or .folded with both counts")
      ->type_name("FILE");
  app.add_option("--sample-type", command.sample_type,
                 "Which of pprof's values to compare, such as cpu (default: the files' own)")
      ->type_name("NAME");
  app.add_option("--fail-over", command.most_growth_percent,
                 "Fail if the total has grown by more than this")
      ->type_name("PERCENT");
}

// A run that recorded nothing must not pass for one that became faster.
void check_growth(const DiffCommand& command, const profiler::Comparison& comparison) {
  if (comparison.before.count() == 0 || comparison.after.count() == 0)
    fail("{} has no samples, so --fail-over has nothing to judge",
         comparison.before.count() == 0 ? command.before : command.after);
  if (comparison.growth_percent() > *command.most_growth_percent)
    refuse("the total has grown by {:.1f}%, and --fail-over allows {}%",
           comparison.growth_percent(), *command.most_growth_percent);
}

void execute(const DiffCommand& command) {
  if (command.most_growth_percent &&
      (!std::isfinite(*command.most_growth_percent) || *command.most_growth_percent < 0))
    fail("--fail-over {}: give a percentage of 0 or more", *command.most_growth_percent);
  const std::optional<ProfileFormat> format = format_of_path(command.output);
  if (format != ProfileFormat::kHtml && format != ProfileFormat::kFolded)
    fail("{}: a difference is written as .html or .folded", command.output);
  profiler::StoredProfile before = profiler::read_profile(command.before);
  profiler::StoredProfile after = profiler::read_profile(command.after);
  const profiler::Comparison comparison =
      compare(std::move(before), std::move(after), command.sample_type);
  if (!comparison.caveat.empty()) write_notice(comparison.caveat);
  if (!command.output.empty()) {
    write_file(command.output,
               bytes_in(format == ProfileFormat::kFolded
                            ? difference_as_folded(comparison)
                            : difference_as_flame_graph(comparison,
                                                        command.before + " to " + command.after)));
  }
  write_output(difference_as_text(comparison));
  flush_output();
  if (command.most_growth_percent) check_growth(command, comparison);
}

}  // namespace

void add_diff_command(CLI::App& app) {
  add_command<DiffCommand>(app, "diff", "Compare two profiles");
}

}  // namespace skep::cli
