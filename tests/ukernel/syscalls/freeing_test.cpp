// What only our engines have to get right when things are freed.

#include <atomic>
#include <thread>

#include "base/mapping.h"
#include "ukernel/syscalls/caller.h"

namespace skep::test {
namespace {

class Freeing : public OnEngine {
 protected:
  Map& create_array() { return engine_->create_map({"values", MapType::kArray, 4, 8, 1}); }

  LoadedProgram& load(const std::string& source, const std::vector<Map*>& maps = {}) {
    return engine_->load(make_program("entry", ProgramType::kXdp, assemble_with_helpers(source)),
                         maps, {});
  }

  static void put(Map& map, std::uint32_t handle) {
    ASSERT_EQ(map.update(bytes_of(0U), bytes_of(handle), 0), 0);
  }

  // A program keeps what `keep` leaves in r0, which it got from another's map. Once that map is
  // freed, and a new one has taken its place, `use` must fault.
  void expect_leftover_to_fail(const std::string& place, const std::string& keep,
                               const std::string& use) {
    Map& own = create_array();
    Map* inner = &create_array();
    MapSpec spec{"outer", MapType::kArrayOfMaps, 4, 4, 1};
    spec.inner = std::make_shared<MapSpec>(inner->spec());
    Map& outer = engine_->create_map(spec);
    put(outer, inner->handle());
    const std::unique_ptr<Runner> runner = load(fmt::format(R"(
        {0}
        *(u32 *)(r10 - 4) = 0
        r7 = r10
        r7 += -4
        r1 = map(1)
        r2 = r7
        call bpf_map_lookup_elem
        if r0 == 0 goto use
        {1}
        *(u64 *)(r6 + 0) = r0
      use:
        r1 = *(u64 *)(r6 + 0)
        {2}
        r0 = 0
        exit)",
                                                            place, keep, use),
                                                {&own, &outer})
                                               .make_runner({});
    EXPECT_FALSE(runner->run({packet_}).fault);
    ASSERT_EQ(outer.erase(bytes_of(0U)), 0);
    engine_->close(create_array());
    if (place.find("r10") == std::string::npos) {
      EXPECT_FALSE(runner->run({packet_}).fault) << "the map is still there";
    }
    engine_->close(*inner);
    inner = &create_array();
    EXPECT_TRUE(runner->run({packet_}).fault);
  }

  std::unique_ptr<Engine> engine_ = GetParam().make();
  const Bytes packet_ = Bytes(64);
};

constexpr auto kLookUpInner = "r1 = r0\nr2 = r7\ncall bpf_map_lookup_elem";

TEST_P(Freeing, APointerThatWasKeptInAMapStopsWorking) {
  expect_leftover_to_fail("r6 = map_value(0, 0)", kLookUpInner, "*(u64 *)(r1 + 0) = 1");
}

TEST_P(Freeing, APointerThatWasLeftInTheStackStopsWorking) {
  expect_leftover_to_fail("r6 = r10\nr6 += -16", kLookUpInner, "*(u64 *)(r1 + 0) = 1");
}

TEST_P(Freeing, AMapsReferenceStopsWorking) {
  expect_leftover_to_fail("r6 = map_value(0, 0)", "", "r2 = r7\ncall bpf_map_lookup_elem");
}

TEST_P(Freeing, ARunnerHoldsItsProgram) {
  const std::size_t low_bytes = Mapping::low_bytes();
  Map& map = create_array();
  LoadedProgram& program = load("r1 = map_value(0, 0)\n*(u64 *)(r1 + 0) = 2\nr0 = 2\nexit", {&map});
  std::unique_ptr<Runner> runner = program.make_runner({});
  engine_->close(map);
  engine_->close(program);
  EXPECT_EQ(runner->run({packet_}).value, 2);
  runner.reset();
  EXPECT_EQ(Mapping::low_bytes(), low_bytes);
}

TEST_P(Freeing, TheBudgetIsGivenBack) {
  engine_ = make_engine(GetParam().kind, {.max_memory_bytes = 1 << 20});
  const MapSpec spec{"large", MapType::kArray, 4, 600 << 10, 1};
  for (int i = 0; i < 100; ++i) {
    Map& map = engine_->create_map(spec);
    EXPECT_NE(error_of([&] { engine_->create_map(spec); }), "");
    EXPECT_NE(error_of([&] { load("call 9999\nexit", {&map}); }), "");
    engine_->close(load("r0 = 0\nexit", {&map}));
    engine_->close(map);
  }
}

// The last references go while the program is in a helper, and it then goes on to use its map.
TEST_P(Freeing, NothingIsFreedUnderARun) {
  Map* jumps = nullptr;
  const HostHelper empty_array{HelperId{1000}, [&](HelperCall&) {
                                 std::jthread([&] { jumps->erase(bytes_of(0U)); }).join();
                                 return std::uint64_t{0};
                               }};
  engine_ = make_engine(GetParam().kind, {.helpers = {empty_array}});
  jumps = &engine_->create_map({"jumps", MapType::kProgArray, 4, 4, 1});
  Map& map = engine_->create_map({"values", MapType::kHash, 4, 4, 1});
  LoadedProgram& callee = load(R"(
      call 1000
      *(u32 *)(r10 - 4) = 7
      r1 = map(0)
      r2 = r10
      r2 += -4
      r3 = r2
      r4 = 0
      call bpf_map_update_elem
      exit)",
                               {&map});
  put(*jumps, callee.handle());
  engine_->close(callee);
  engine_->close(map);
  const auto runner =
      load("r2 = map(0)\nr3 = 0\ncall bpf_tail_call\nr0 = 1\nexit", {jumps}).make_runner({});
  const RunResult first = runner->run({packet_});
  EXPECT_FALSE(first.fault);
  EXPECT_EQ(first.value, 0);
  EXPECT_EQ(runner->run({packet_}).value, 1);
}

TEST_P(Freeing, ProgramsAreReplacedWhileAnotherThreadRunsThem) {
  Map& jumps = engine_->create_map({"jumps", MapType::kProgArray, 4, 4, 1});
  const auto replace = [&] {
    Map& map = create_array();
    LoadedProgram& callee =
        load("r1 = map_value(0, 0)\n*(u64 *)(r1 + 0) = 1\nr0 = 2\nexit", {&map});
    put(jumps, callee.handle());
    engine_->close(callee);
    engine_->close(map);
  };
  replace();
  LoadedProgram& caller = load("r2 = map(0)\nr3 = 0\ncall bpf_tail_call\nr0 = 1\nexit", {&jumps});
  const std::jthread running([&](const std::stop_token& stop) {
    const std::unique_ptr<Runner> runner = caller.make_runner({});
    while (!stop.stop_requested()) {
      const RunResult result = runner->run({.packet = packet_, .repeat = 100});
      ASSERT_TRUE(!result.fault && result.value == 2);
    }
  });
  for (std::uint32_t i = 0; i < count_seeds(100); ++i) replace();
}

INSTANTIATE_TEST_SUITE_P(Each, Freeing, ::testing::Values(kJit, kInterpreter),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace skep::test
