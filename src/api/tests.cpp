#include "api/handles.h"
#include "api/wording.h"
#include "testing/report.h"

using namespace skep;
using namespace skep::api;

skep_status skep_test(const char* text, const skep_test_options* options) {
  return guard([&] {
    const skep_test_options given = read_sized(options);
    const testing::Script script = testing::parse_script(
        require_text(text, "text"), given.path == nullptr ? "text" : given.path);
    testing::Bench bench{.workspace = {.engine = find_engine_kind(given.kind),
                                       .btf = KernelFile::parse(text_of(given.btf)),
                                       .kconfig = KernelFile::parse(text_of(given.kconfig))},
                         .verifies = !given.skip_verification,
                         .wording = word_for_c};
    bench.workspace.target = make_target(bench.workspace);
    std::string failures;
    bool is_broken = false;
    for (const testing::Case& each : script.cases) {
      const testing::Outcome outcome = run_case(script, each, bench);
      if (!outcome.failures.empty()) failures += outcome_as_text(outcome);
      is_broken = is_broken || outcome.is_broken;
    }
    return failures.empty() ? SKEP_OK : report(is_broken ? SKEP_FAILED : SKEP_REFUSED, failures);
  });
}
