// The JIT's change from interpreting to compiled code. Each piece of compiled code is a mapping of
// its own, which is how these tests see it.

#include <cstdlib>
#include <fstream>
#include <latch>
#include <thread>

#include "isa/assemble.h"
#include "support/engines.h"

namespace skep::test {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): tests run one at a time.
void set_compile_after(const char* steps) { setenv("SKEP_COMPILE_AFTER", steps, 1); }
// NOLINTEND(concurrency-mt-unsafe)

// Most tests are too short for the JIT to leave its interpreter, and some reach it through the C
// API. So in this whole binary it compiles at once, unless a test asks otherwise.
class CompileAtOnce : public ::testing::Environment {
  void SetUp() override { set_compile_after("0"); }
};
const auto* const kCompileAtOnce = ::testing::AddGlobalTestEnvironment(new CompileAtOnce);

std::size_t count_images() {
  std::ifstream maps("/proc/self/maps");
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find("skep-jit") == std::string::npos ? 0 : 1;
  return count;
}

// Helper 1000 gives how many images have been added. Map 0 is a program array, and map 1 an array.
class Tiers : public ::testing::Test {
 protected:
  void SetUp() override { set_compile_after(""); }
  void TearDown() override { set_compile_after("0"); }

  void start(EngineOptions options = {}) {
    options.helpers = {{HelperId{1000}, [this](HelperCall& /*call*/) { return compiled(); }}};
    options.notify = [this](const Message& notice) { notices_.push_back(notice.text()); };
    engine_ = make_engine(EngineKind::kJit, std::move(options));
    maps_ = {&engine_->create_map({"jumps", MapType::kProgArray, 4, 4, 4}),
             &engine_->create_map({"counts", MapType::kArray, 4, 8, 1})};
    load("r0 = 0\nexit");  // The first program brings the gates' image.
    images_before_ = count_images();
  }

  std::size_t compiled() const { return count_images() - images_before_; }

  LoadedProgram& load(const std::string& source) {
    return engine_->load(make_program("entry", ProgramType::kXdp, assemble(source)), maps_, {});
  }

  void put(std::uint32_t slot, const LoadedProgram& program) {
    ASSERT_EQ(maps_[0]->update(bytes_of(slot), bytes_of(program.handle()), 0), 0);
  }

  static std::string run(LoadedProgram& program, std::uint32_t repeat = 1, bool timed = false) {
    const RunResult result =
        program.make_runner({})->run({.packet = Bytes(64, 3), .repeat = repeat, .timed = timed});
    return result.fault ? result.fault->message.text() : std::to_string(result.value);
  }

  static std::string tail_call(int slot) {
    return fmt::format("r2 = map(0)\nr3 = {}\ncall 12\nr0 = 99\nexit\n", slot);
  }

  std::unique_ptr<Engine> engine_;
  std::vector<Map*> maps_;
  std::vector<std::string> notices_;
  std::size_t images_before_ = 0;
};

TEST_F(Tiers, AProgramIsCompiledOnceItHasWorkedEnough) {
  start();
  LoadedProgram& program = load("r0 = 7\nexit");
  EXPECT_EQ(run(program, 1000), "7");
  EXPECT_EQ(compiled(), 0);
  EXPECT_EQ(run(program, 100'000), "7");
  EXPECT_EQ(compiled(), 1);
  engine_->close(program);
  EXPECT_EQ(compiled(), 0);
}

TEST_F(Tiers, TheEnvironmentSaysWhen) {
  set_compile_after("soon");
  EXPECT_EQ(error_of([&] { start(); }),
            "SKEP_COMPILE_AFTER is \"soon\", which is not a number of steps");
  set_compile_after("0");
  start();
  load("r0 = 7\nexit");
  EXPECT_EQ(compiled(), 1);
}

TEST_F(Tiers, ALowLimitOnStepsIsCountedOnlyByCompiledCode) {
  start({.max_steps = 100});
  std::string source;
  for (int i = 0; i < 20; ++i) source += "call 8\n";
  EXPECT_EQ(run(load(source + "r0 = 7\nexit")), "7");
  EXPECT_EQ(compiled(), 1);
}

TEST_F(Tiers, TimedRoundsAreAllOfCompiledCode) {
  start();
  put(0, load("call 1000\nr1 = map_value(1, 0)\nlock *(u64 *)(r1 + 0) += r0\nexit"));
  LoadedProgram& program = load(tail_call(0));
  EXPECT_EQ(run(program, 1, true), "0");
  EXPECT_EQ(run(program, 3, true), "2");
  EXPECT_EQ(read_unaligned<std::uint64_t>(maps_[1]->memory().data()), 3 * 2);
}

// Pointers to the stack, the packet, the context and a map's value are live across the change, and
// so is a number in a register that once held a pointer.
constexpr std::string_view kLongLoop = R"(
    r9 = r1
    r8 = *(u32 *)(r1 + 0)
    r6 = map_value(1, 0)
    *(u64 *)(r10 - 16) = r6
    r7 = r10
    r7 += -8
    *(u64 *)(r7 + 0) = 0
    r6 = *(u64 *)(r6 + 0)
    r5 = r8
    r4 = *(u8 *)(r5 + 0)
    r5 = 1
  again:
    r1 = *(u64 *)(r10 - 8)
    r2 = r5
    r2 += r8
    r2 = *(u8 *)(r2 + 0)
    r1 += r2
    *(u64 *)(r7 + 0) = r1
    r6 += 1
    if r6 < 100000 goto again
    r1 = *(u64 *)(r10 - 16)
    *(u64 *)(r1 + 0) = 0
    r1 = *(u32 *)(r9 + 4)
    r1 = *(u8 *)(r1 - {})
    call 1000
    r1 = *(u64 *)(r10 - 8)
    r0 += r1
    exit)";

TEST_F(Tiers, OneLongRunChangesTiersInItsLoop) {
  for (const bool checked : {true, false}) {
    start({.checked = checked});
    EXPECT_EQ(run(load(fmt::format(kLongLoop, 1))), "300001");
    EXPECT_EQ(compiled(), 0);
  }
}

TEST_F(Tiers, ChecksGoOnAfterTheChange) {
  start();
  const std::string tiered = run(load(fmt::format(kLongLoop, 0)));
  EXPECT_NE(tiered.find("reads 1 byte at offset 64 of a packet of 64 bytes"), std::string::npos);
  start({.compile_after_steps = 0});
  EXPECT_EQ(run(load(fmt::format(kLongLoop, 0))), tiered);
}

TEST_F(Tiers, AnEndlessLoopGetsAboutAsFarAsInCompiledCode) {
  const auto count_rounds = [&](std::optional<std::int64_t> compile_after) {
    start({.max_steps = 1'000'000, .compile_after_steps = compile_after});
    const std::string fault = run(load(
        "again:\nr1 = map_value(1, 0)\nr2 = 1\nlock *(u64 *)(r1 + 0) += r2\ncall 7\ngoto again"));
    EXPECT_NE(fault.find("still running after 1000000 steps"), std::string::npos);
    return static_cast<double>(read_unaligned<std::uint64_t>(maps_[1]->memory().data()));
  };
  EXPECT_NEAR(count_rounds(std::nullopt) / count_rounds(0), 1, 0.02);
}

TEST_F(Tiers, ACallbackChangesTiersUnderItsCaller) {
  start();
  EXPECT_EQ(run(load(R"(
      *(u64 *)(r10 - 8) = 0
      r1 = r10
      r1 += -8
      *(u64 *)(r10 - 16) = r1
      r1 = 100000
      r2 = function add
      r3 = r10
      r3 += -16
      r4 = 0
      call 181
      call 1000
      r1 = *(u64 *)(r10 - 8)
      r0 += r1
      exit
    add:
      r2 = *(u64 *)(r2 + 0)
      r1 = *(u64 *)(r2 + 0)
      r1 += 2
      *(u64 *)(r2 + 0) = r1
      r0 = 0
      exit)")),
            "200001");
}

TEST_F(Tiers, TailCallsCrossTiersInBothDirections) {
  for (int hot = 0; hot < 8; ++hot) {
    start();
    // The first calls from a function, which the chain returns to. The last counts and starts over.
    const std::array programs{
        &load("call local inner\nr0 += 1000\nexit\ninner:\n" + tail_call(1)), &load(tail_call(2)),
        &load("r2 = map_value(1, 0)\nr3 = 1\nlock *(u64 *)(r2 + 0) += r3\n" + tail_call(1))};
    for (int i = 0; i < 3; ++i) {
      if ((hot >> i & 1) != 0) run(*programs.at(i), 2, true);
    }
    for (int i = 0; i < 3; ++i) put(i, *programs.at(i));
    std::ranges::fill(maps_[1]->memory(), 0);
    EXPECT_EQ(run(*programs[0]), "1099") << hot;
    EXPECT_EQ(read_unaligned<std::uint64_t>(maps_[1]->memory().data()), 16) << hot;
    EXPECT_EQ(compiled(), std::popcount(static_cast<unsigned>(hot)));

    put(2, load("r0 = *(u8 *)(r1 + 200)\nexit"));
    EXPECT_NE(run(*programs[0]).find("at offset 200 of a context"), std::string::npos) << hot;
  }
}

TEST_F(Tiers, WithoutRoomToCompileItGoesOnInterpreting) {
  start({.max_memory_bytes = 1 << 20});
  std::string source;
  for (int i = 0; i < 200; ++i) source += "r0 += 1\n";
  LoadedProgram& program = load(source + "exit");
  Map& hog = engine_->create_map({"hog", MapType::kArray, 4, 8, 100'000});
  EXPECT_EQ(run(program, 5000), "200");
  EXPECT_EQ(compiled(), 0);
  ASSERT_EQ(notices_.size(), 1);
  EXPECT_TRUE(notices_[0].starts_with("program entry stays on the interpreter")) << notices_[0];
  engine_->close(hog);
  EXPECT_EQ(run(program, 5000), "200");
  EXPECT_EQ(compiled(), 1);
}

TEST_F(Tiers, ThreadsChangeTiersTogether) {
  constexpr std::uint32_t kThreads = 4;
  constexpr std::uint32_t kRuns = 300;
  for (std::int64_t patience = 1; patience < 20'000; patience = patience * 3 + 1) {
    start({.compile_after_steps = patience});
    put(0, load(R"(
        r0 = 0
        r1 = map_value(1, 0)
        r2 = 1
      again:
        lock *(u64 *)(r1 + 0) += r2
        r0 += 1
        if r0 < 10 goto again
        exit)"));
    LoadedProgram& program = load(tail_call(0));
    std::latch ready(kThreads);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (std::uint32_t thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        ready.arrive_and_wait();
        EXPECT_EQ(run(program, kRuns, thread == 0 && patience % 2 == 0), "10");
      });
    }
    threads.clear();
    EXPECT_EQ(read_unaligned<std::uint64_t>(maps_[1]->memory().data()), kThreads * kRuns * 10);
    EXPECT_LE(compiled(), 2);
  }
}

}  // namespace
}  // namespace skep::test
