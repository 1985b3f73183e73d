// Runs this folder's files of cases. Linux runs those named *.linux.skep too, and those named
// *.command.skep are left to tests/cli/test_world.py.

#include <filesystem>

#include "base/files.h"
#include "link/link_objects.h"
#include "support/engines.h"
#include "testing/report.h"
#include "ukernel/helper_generator.h"
#include "ukernel/helpers/table.h"

namespace skep::test {
namespace {

std::set<std::string> list_files(const std::string& folder, std::string_view ending) {
  std::set<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().string().ends_with(ending)) paths.insert(entry.path());
  }
  return paths;
}

using World = OnEngine;

TEST_P(World, PassesItsCases) {
  const Variant& variant = GetParam();
  if (variant.is_kernel()) {
    SKEP_SKIP_IF(find_guest_obstacle());
    SKEP_SKIP_IF(find_kernel_obstacle({7, 3}));
  }
  // One verdict on each program is enough.
  testing::Bench bench{
      .workspace = {.engine = variant.kind, .engine_options = {.checked = variant.checked}},
      .verifies = variant.name == kJit.name};
  std::unique_ptr<Target> target = make_target(bench.workspace);
  if (!target->has_types()) GTEST_SKIP() << "the running kernel has no BTF";
  bench.workspace.target = std::move(target);
  std::size_t cases = 0;
  for (const std::string& path :
       list_files(SKEP_TEST_OBJECTS "/world", variant.is_kernel() ? ".linux.skep" : ".skep")) {
    if (path.ends_with(".command.skep")) continue;
    const testing::Script script = testing::read_script(path);
    for (const testing::Case& each : script.cases) {
      const testing::Outcome outcome = run_case(script, each, bench);
      EXPECT_TRUE(outcome.failures.empty()) << outcome_as_text(outcome);
      ++cases;
    }
  }
  EXPECT_GT(cases, 30U);
}

INSTANTIATE_TEST_SUITE_P(Helpers, World,
                         ::testing::Values(kInterpreter, kJit, kUncheckedInterpreter, kUncheckedJit,
                                           kKernel),
                         ::testing::PrintToStringParamName());

// By the generator of tests/ukernel, or by a program of this folder or of tests/programs.
std::set<std::string> find_called() {
  std::set<std::string> called;
  for (const HelperFamily& named : helper_families()) {
    for (const HelperId id : with_unnamed_helpers(named).helpers) called.insert(name_of(id));
  }
  for (const char* folder : {SKEP_TEST_OBJECTS, SKEP_TEST_OBJECTS "/world"}) {
    for (const std::string& path : list_files(folder, ".o")) {
      const Object object = open_objects({&path, 1});
      for (const Extern& symbol : object.externs) called.insert(symbol.name);
      for (const Function& function : object.functions) {
        for (const Instruction call : function.code) {
          if (call.is_call(CallKind::kHelper))
            called.insert(name_of(static_cast<HelperId>(call.imm)));
        }
      }
    }
  }
  return called;
}

TEST(Helpers, EachOfLinuxsIsBuiltAndTested) {
  const std::set<std::string> called = find_called();
  for (std::uint32_t number = 1; number < kHelpers.size(); ++number) {
    const HelperId id{number};
    using enum ContextKind;
    EXPECT_TRUE(std::ranges::any_of(
        std::array{kXdp, kSocketBuffer, kRecord, kScratch},
        [&](ContextKind context) { return ukernel::helper_table().find(id, context) != nullptr; }))
        << name_of(id);
    EXPECT_TRUE(called.contains(name_of(id))) << name_of(id);
  }
  for (const auto& [name, kfunc] : ukernel::helper_table().kfuncs()) {
    // An old spelling is the same function as the new.
    EXPECT_TRUE(name.ends_with("_impl") || called.contains(std::string(name))) << name;
  }
}

}  // namespace
}  // namespace skep::test
