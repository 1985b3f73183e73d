#include <fnmatch.h>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/object_flags.h"
#include "cli/wording.h"
#include "formats/lcov.h"
#include "kernels/obtain.h"
#include "testing/report.h"
#include "testing/trace.h"

namespace skep::cli {
namespace {

struct TestCommand {
  ObjectFlags object;
  std::vector<std::string> files;
  std::string engine;
  std::string kernels;
  std::uint32_t cpus = 0;
  std::string filter;
  std::string junit;
  std::string lcov;
  bool covers = false;
  bool traces = false;
  bool unverified = false;
};

void add_flags(CLI::App& app, TestCommand& command) {
  app.add_option("FILE", command.files, "Files of test cases")->required()->type_name("");
  app.add_option("--engine", command.engine, "jit (default), interp or kernel")->type_name("NAME");
  app.add_option("--kernel", command.kernels,
                 "Run the tests with the types and rules of each of these")
      ->type_name("KERNEL,...");
  app.add_option("--cpus", command.cpus, "How many CPUs programs see (default: this machine's)")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  app.add_option("--filter", command.filter,
                 "Run only the tests whose names have this; it may have wildcards")
      ->type_name("TEXT");
  app.add_option("--junit", command.junit, "Write the results as JUnit XML")->type_name("FILE");
  app.add_flag("--coverage", command.covers, "Write line and branch coverage to lcov.info");
  app.add_option("--lcov", command.lcov, "Write it to this file instead")->type_name("FILE");
  app.add_flag("--trace", command.traces, "Show each source line, and the values that it changed")
      ->excludes("--coverage", "--lcov");
  add_repeatable(app, "--object", command.object.objects, "OBJ",
                 "Test this, in place of the files' objects");
  add_limit_flags(app, command.object);
  app.add_flag("--no-verify", command.unverified, "Run even what the newest kernel would reject");
  add_description_flags(app, command.object);
}

void execute(TestCommand command) {
  const bool covers = command.covers || !command.lcov.empty();
  const bool watches = covers || command.traces;
  if (command.engine.empty()) command.engine = watches ? "interp" : "jit";
  WorkspaceOptions options = command.object.parse();
  options.engine = find_engine(command.engine);
  if (watches && options.engine != EngineKind::kInterpreter)
    fail("--{} runs on the interpreter; leave --engine out", covers ? "coverage" : "trace");
  if (options.engine == EngineKind::kKernel && (command.cpus != 0 || !command.kernels.empty()))
    fail("--kernel and --cpus are for the JIT and the interpreter; leave --engine out");
  if (command.cpus != 0) assume_possible_cpus(command.cpus);
  // Each kind of stub loads the object again.
  std::set<std::string> notices;
  options.engine_options.notify = [&](const Message& notice) {
    if (notices.insert(notice.text()).second) tell_user(notice);
  };
  testing::Trace trace([](std::string_view line) { write_output(fmt::format("  {}\n", line)); });
  if (command.traces)
    options.engine_options.on_step = std::bind_front(&testing::Trace::see, &trace);

  // A mistake in any of these files is found before the first case runs.
  std::vector<testing::Script> scripts;
  scripts.reserve(command.files.size());
  for (const std::string& path : command.files) scripts.push_back(testing::read_script(path));
  std::optional<AtomicFile> junit;
  std::optional<AtomicFile> lcov;
  if (!command.junit.empty()) junit.emplace(command.junit);
  if (covers) lcov.emplace(command.lcov.empty() ? "lcov.info" : command.lcov);

  testing::Coverage coverage;
  std::vector<std::optional<AskedKernel>> kernels(command.kernels.empty() ? 1 : 0);
  if (kernels.empty())
    std::ranges::copy(obtain_kernels(command.kernels, search_aloud()), std::back_inserter(kernels));
  std::vector<testing::Outcome> outcomes;
  for (const std::optional<AskedKernel>& kernel : kernels) {
    options.kernel = kernel;
    options.target = make_target(options);
    testing::Bench bench{options, !command.unverified, covers ? &coverage : nullptr, word_as_flag};
    bench.trace = &trace;
    for (const testing::Script& script : scripts) {
      for (const testing::Case& each : script.cases) {
        if (fnmatch(fmt::format("*{}*", command.filter).c_str(), each.name.c_str(), 0) != 0)
          continue;
        if (command.traces) write_output(fmt::format("test  {}\n", printable(each.name)));
        outcomes.push_back(run_case(script, each, bench));
        if (kernel) outcomes.back().name += fmt::format(" (Linux {})", kernel->name);
        trace.finish();
        write_output(outcome_as_text(outcomes.back()));
        flush_output();
      }
    }
  }
  if (outcomes.empty()) fail("--filter {}: no test has such a name", command.filter);
  if (junit) {
    junit->write(bytes_in(outcomes_as_junit(outcomes)));
    junit->commit();
  }
  if (lcov) {
    lcov->write(bytes_in(write_lcov(coverage.files())));
    lcov->commit();
  }

  const std::size_t passed = std::ranges::count_if(
      outcomes, [](const testing::Outcome& each) { return each.failures.empty(); });
  const std::size_t broken = std::ranges::count_if(outcomes, &testing::Outcome::is_broken);
  write_output(fmt::format("\n{} of {} passed on {}\n{}", passed, count_of(outcomes.size(), "test"),
                           command.engine, coverage_as_text(coverage)));
  flush_output();
  if (broken != 0) fail("{} could not be run", count_of(broken, "test"));
  if (passed != outcomes.size()) refuse("{} failed", count_of(outcomes.size() - passed, "test"));
}

}  // namespace

void add_test_command(CLI::App& app) {
  add_command<TestCommand>(app, "test", "Run files of test cases, and measure their coverage");
}

}  // namespace skep::cli
