// It sees only the public headers, as a user does.

#include <gtest/gtest.h>
#include <malloc.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <skep/skep.hpp>

namespace {

class Reloading : public ::testing::TestWithParam<skep_engine_kind> {
 protected:
  // The tracer's instance is closed before its link, and the traced one before its runner.
  void load_run_and_close() {
    auto instance = std::make_unique<skep::Instance>(engine_, traced_);
    skep::Runner runner(instance->program("entry"));
    const skep::Link link(skep::Instance(engine_, tracer_), "on_entry", instance->program("entry"),
                          "hop");
    instance.reset();
    ASSERT_EQ(runner.run(packet_).value, 34) << "its tail calls must still work";
    skep::Runner(skep::Instance(engine_, embedded_).program("count")).run(packet_);
  }

  static std::ptrdiff_t count_mappings() {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  }

  const std::vector<std::uint8_t> packet_ = std::vector<std::uint8_t>(64);
  skep::Engine engine_{{.kind = GetParam(), .max_memory = 1 << 20}};
  skep::Object traced_{SKEP_TEST_OBJECTS "/traced.o"};
  skep::Object tracer_{SKEP_TEST_OBJECTS "/tracer.o"};
  skep::Object embedded_{SKEP_TEST_OBJECTS "/embedded.o"};
};

TEST_P(Reloading, AHostStaysTheSameSize) {
  constexpr std::size_t kCycles = 100;
  for (int i = 0; i < 20; ++i) load_run_and_close();
  [[maybe_unused]] const std::ptrdiff_t mappings = count_mappings();
  [[maybe_unused]] const std::size_t heap_bytes = mallinfo2().uordblks;
  for (std::size_t i = 0; i < kCycles; ++i) load_run_and_close();
  // The sanitizers have a heap of their own, so only the budget is left to show a leak.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  EXPECT_LT(mallinfo2().uordblks, heap_bytes + (kCycles * 256));
  EXPECT_LE(count_mappings(), mappings + 2);
#endif
}

INSTANTIATE_TEST_SUITE_P(Each, Reloading, ::testing::Values(SKEP_JIT, SKEP_INTERPRETER));

}  // namespace
