#include <gtest/gtest.h>

#include <skep/skep.hpp>

namespace {

TEST(WorldApi, DescribesWhatARunnerSees) {
  const skep::Engine engine({.simulated = true});
  const skep::Instance timers(engine, skep::Object(SKEP_TEST_OBJECTS "/world/timers.o"));
  timers.set_global("key", 7);
  timers.set_global("delay", std::uint64_t{2'000'000'000});
  skep::Runner starter(timers.program("start"));
  starter.run(std::vector<std::uint8_t>(64));
  starter.describe("advance 1s");
  EXPECT_EQ(timers.global<long>("order"), 0);
  starter.describe("advance 1s");
  EXPECT_EQ(timers.global<long>("order"), 7);

  const skep::Instance hooks(engine, skep::Object(SKEP_TEST_OBJECTS "/world/hooks.o"));
  skep::Runner probe(hooks.program("user_call"));
  probe.describe("arg 2 = \"four\"");
  EXPECT_EQ(probe.run({}).value, 5U);
  skep::Runner device(hooks.program("device"));
  device.run({});
  EXPECT_EQ(device.effects(), std::vector<std::string>{"retval -19"});
  EXPECT_EQ(skep_runner_describe(device.get(), "\nadvance never"), SKEP_FAILED);
  EXPECT_TRUE(std::string(skep_last_error()).starts_with("statements:2: \"never\" is not a time"));
}

TEST(WorldApi, LeavesARealEngineReal) {
  const skep::Instance hooks(skep::Engine(), skep::Object(SKEP_TEST_OBJECTS "/world/hooks.o"));
  EXPECT_EQ(skep_runner_describe(skep::Runner(hooks.program("device")).get(), "advance 1s"),
            SKEP_REFUSED);
}

TEST(WorldApi, RunsTheTextOfATestFile) {
  const skep_test_options options{.size = sizeof options, .path = SKEP_TEST_OBJECTS "/world/here"};
  const std::string start = "object hooks.o\ntest it\nprogram device\n";
  EXPECT_EQ(skep_test((start + "expect retval -ENODEV").c_str(), &options), SKEP_OK);
  EXPECT_EQ(skep_test((start + "expect retval 1").c_str(), &options), SKEP_REFUSED);
  EXPECT_TRUE(std::string(skep_last_error()).ends_with("here:4: retval: expected 1, got -19\n"));
  EXPECT_EQ(skep_test((start + "expect global nothing = 1").c_str(), &options), SKEP_FAILED);
}

}  // namespace
