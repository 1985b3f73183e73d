#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "base/error.h"
#include "loader/engines.h"
#include "loader/workspace.h"

namespace skep::test {

struct Variant {
  std::string_view name;
  EngineKind kind = EngineKind::kJit;
  bool checked = true;
  bool is_portable = false;
  std::int64_t compile_after_steps = 0;
  bool is_observed = false;

  EngineOptions options() const;
  std::unique_ptr<Engine> make() const;
  bool is_kernel() const { return kind == EngineKind::kKernel; }
};

inline std::ostream& operator<<(std::ostream& out, const Variant& variant) {
  return out << variant.name;
}

inline constexpr Variant kInterpreter{"interp", EngineKind::kInterpreter};
inline constexpr Variant kJit{"jit", EngineKind::kJit};
inline constexpr Variant kUncheckedInterpreter{"interp_unchecked", EngineKind::kInterpreter, false};
inline constexpr Variant kUncheckedJit{"jit_unchecked", EngineKind::kJit, false};
inline constexpr Variant kPortableJit{"jit_portable", EngineKind::kJit, true, true};

// An observed interpreter takes each instruction literally. An impatient JIT changes tiers within
// the first few runs, often in the middle of one.
inline constexpr Variant kObservedInterpreter{
    .name = "interp_observed", .kind = EngineKind::kInterpreter, .is_observed = true};
inline constexpr Variant kImpatientJit{.name = "jit_impatient", .compile_after_steps = 1};

inline constexpr Variant kKernel{"kernel", EngineKind::kKernel};

// Why the running kernel cannot be asked, if it refuses us or is older than `since`.
std::optional<std::string> find_kernel_obstacle(KernelVersion since = {});

// Tests attach to the kernel only in a guest that exists for that.
std::optional<std::string> find_guest_obstacle();

#define SKEP_SKIP_IF(obstacle) \
  if (const std::optional<std::string> reason = (obstacle)) GTEST_SKIP() << *reason

// A test that runs once for each variant that it is instantiated with.
class OnEngine : public ::testing::TestWithParam<Variant> {
 protected:
  void SetUp() override {
    if (GetParam().is_kernel()) {
      SKEP_SKIP_IF(find_kernel_obstacle());
    }
  }
};

// One of tests/programs, as the build compiled it.
std::string object_path(std::string_view name);
WorkspaceOptions options_for(std::string_view object, const Variant& variant);

std::uint64_t read_global(LoadedObject& object, std::string_view name);

// The message of the Error that `step` throws; empty if it throws none.
template <typename Step>
std::string error_of(Step step) {
  try {
    step();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

// How many seeds a property test tries: `usual`, times $SKEP_TEST_SCALE.
std::uint32_t count_seeds(std::uint32_t usual);

// 0, or $SKEP_TEST_FIRST_SEED, so that long runs can share out the work.
std::uint32_t first_seed();

class Random {
 public:
  explicit Random(std::uint64_t seed) : generator_(seed) {}

  std::uint64_t bits() { return generator_(); }
  std::uint32_t below(std::uint64_t end) { return bits() % end; }
  std::int32_t between(std::int32_t low, std::int32_t high) {
    return low + static_cast<std::int32_t>(below(high - low + 1));
  }
  bool one_in(std::uint32_t count) { return below(count) == 0; }
  Bytes bytes(std::size_t count);

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return std::data(choices)[below(choices.size())];
  }

 private:
  std::mt19937_64 generator_;
};

}  // namespace skep::test
