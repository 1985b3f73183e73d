#include <gtest/gtest.h>

#include "profiler/profile.h"

namespace skep::profiler {
namespace {

TEST(Timeline, StaysInItsBoundAndKeepsEachWeightNearItsTime) {
  constexpr std::uint64_t kSamples = 20'000;
  constexpr std::uint64_t kPeriodNs = 10'000'000;
  Timeline timeline(256);
  // Each quarter of the run has its own stack.
  const auto stack_at = [](std::uint64_t ns) { return ns / (kSamples / 4 * kPeriodNs); };
  for (std::uint64_t ns = 0; ns < kSamples * kPeriodNs; ns += kPeriodNs) {
    timeline.add({{static_cast<std::uint32_t>(stack_at(ns))}, ns, {1, 7}});
    ASSERT_LE(timeline.moments().size(), 256U);
  }
  Weight total;
  for (const auto& [key, time_ns, weight] : timeline.moments()) {
    EXPECT_EQ(key.stack, stack_at(time_ns));
    EXPECT_LT(weight.count, kSamples / 50);
    total += weight;
  }
  EXPECT_EQ(total.count, kSamples);
  EXPECT_EQ(total.value, 7 * kSamples);
}

TEST(Timeline, KeepsSamplesThatAreAllDifferent) {
  Timeline timeline(8);
  for (std::uint32_t i = 0; i < 100; ++i) timeline.add({{i}, i * 1'000'000'000ULL, {1, 1}});
  EXPECT_EQ(timeline.moments().size(), 100U);
}

}  // namespace
}  // namespace skep::profiler
