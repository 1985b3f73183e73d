// What a host relies on when it runs other people's filters.

#include <unistd.h>

#include <array>
#include <skep/skep.hpp>

#include "api/failures.h"

namespace {

using skep::Engine;
using skep::Instance;
using skep::Object;
using skep::Runner;

std::uint64_t read_bytes(skep_call* call, const std::uint64_t* arguments, void* /*data*/) {
  return skep_call_memory(call, arguments[0], arguments[1], false) == nullptr ? 0 : 1;
}

// Returns the pointer that the first argument points to, once that is checked.
std::uint64_t follow(skep_call* call, const std::uint64_t* arguments, void* /*data*/) {
  const auto* message =
      static_cast<const std::uint64_t*>(skep_call_memory(call, arguments[0], 16, false));
  return message != nullptr && skep_call_memory(call, message[0], message[1], false) != nullptr
             ? message[0]
             : 0;
}

class Untrusted : public ::testing::TestWithParam<skep_engine_kind> {
 protected:
  Instance load() const { return {Engine(options_), object_}; }

  Object object_{SKEP_TEST_OBJECTS "/untrusted.o"};
  std::array<skep_helper, 2> helpers_{{{1000, read_bytes}, {1001, follow}}};
  std::array<std::uint32_t, 4> allowed_{1, 12, 1000, 1001};
  std::array<skep_program_type, 2> types_{
      {{"filter", allowed_.data(), allowed_.size()}, {"admin"}}};
  skep_engine_options options_{.kind = GetParam(),
                               .helpers = helpers_.data(),
                               .helper_count = helpers_.size(),
                               .program_types = types_.data(),
                               .program_type_count = types_.size()};
};

TEST_P(Untrusted, OtherSectionsNeedLeaveOnceATypeListsItsHelpers) {
  EXPECT_FAILS(load().program("ask_pid_elsewhere"), SKEP_REFUSED,
               "its section is raw_tp/any, and this engine takes only filter, admin");
  options_.skip_verification = true;
  EXPECT_FAILS(load().program("ask_pid_elsewhere"), SKEP_REFUSED, "allow_other_sections");
  options_.allow_other_sections = true;
  EXPECT_EQ(Runner(load().program("ask_pid_elsewhere")).run({}).value, getpid());
  options_.allow_other_sections = false;
  types_[0].helpers = nullptr;
  EXPECT_EQ(Runner(load().program("ask_pid_elsewhere")).run({}).value, getpid());
}

TEST_P(Untrusted, ATailCallCannotLeaveTheList) {
  EXPECT_FAILS(load().program("jump_out"), SKEP_REFUSED,
               "map jumps holds ask_pid, which is not of type filter");
}

TEST_P(Untrusted, AHostCanAskAProgramsType) {
  options_.allow_other_sections = true;
  const Instance instance = load();
  EXPECT_EQ(skep::type_name(instance.program("pass")), "filter");
  EXPECT_EQ(skep::type_name(instance.program("ask_pid")), "admin");
  EXPECT_EQ(skep::type_name(instance.program("ask_pid_elsewhere")), "raw_tracepoint");
}

TEST_P(Untrusted, MemoryHasABudgetByDefault) {
  const Instance instance = load();
  EXPECT_FAILS(instance.program("touch_vast"), SKEP_REFUSED, "of its budget of 268435456");
  EXPECT_FAILS(instance.program("use_table"), SKEP_REFUSED, "map table");
  EXPECT_EQ(Runner(instance.program("pass")).run({}).value, 1);
  options_.max_memory = UINT64_MAX;
  const std::array<std::uint8_t, 4> index{0, 0, 0, 16};
  EXPECT_EQ(Runner(load().program("touch_vast")).run({}, index).value, 1);
}

TEST_P(Untrusted, AllInstancesAndTheirCodeShareTheBudget) {
  options_.max_memory = 5 << 19;  // Each instance's rows take 1 MiB.
  const Engine engine(options_);
  std::vector<Instance> open;
  const auto add = [&](const char* program) {
    open.emplace_back(engine, object_).program(program);
  };
  for (int i = 0; i < 2; ++i) add("use_rows");
  EXPECT_FAILS(add("use_rows"), SKEP_REFUSED, "map rows");
  EXPECT_FAILS(for (int i = 0; i < 100; ++i) add("pass"), SKEP_REFUSED, "budget");
  open.clear();
  add("use_rows");
}

TEST_P(Untrusted, AHostsHelperIsChargedForTheBytesThatItAsksFor) {
  options_.max_steps = 100'000;
  Runner runner(load().program("show_context"));
  EXPECT_EQ(runner.run({}, std::vector<std::uint8_t>(64)).value, 1);
  EXPECT_FAILS(runner.run({}, std::vector<std::uint8_t>(64 << 10)), SKEP_FAULT, "100000 steps");
}

TEST_P(Untrusted, AHostsHelperReachesOnlyAPointersOwnObject) {
  const Instance instance = load();
  const std::array<std::uint8_t, 4> own_row{0};
  const std::array<std::uint8_t, 4> next_row{1};
  Runner direct(instance.program("show_row"));
  EXPECT_EQ(direct.run({}, own_row).value, 1);
  EXPECT_FAILS(direct.run({}, next_row), SKEP_FAULT, "at offset 8 of a value of 8 bytes in rows");
  Runner nested(instance.program("show_row_in_message"));
  EXPECT_EQ(nested.run({}, own_row).value, 42);
  EXPECT_FAILS(nested.run({}, next_row), SKEP_FAULT, "reads 8 bytes");
}

INSTANTIATE_TEST_SUITE_P(Each, Untrusted, ::testing::Values(SKEP_JIT, SKEP_INTERPRETER));

TEST(Runners, AreNotLimitedToAGigabyteOfLowAddresses) {
  const Instance instance(Engine(), Object(SKEP_TEST_OBJECTS "/embedded.o"));
  const std::vector<std::uint8_t> packet(64);
  std::vector<Runner> runners;
  runners.reserve(5000);
  while (runners.size() < runners.capacity()) {
    ASSERT_EQ(runners.emplace_back(instance.program("jump")).run(packet).packet.size(), 64);
  }
}

}  // namespace
