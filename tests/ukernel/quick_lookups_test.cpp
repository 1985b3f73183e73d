// The shortcuts that a program's lookups and questions take must give the plain answers.

#include <sys/prctl.h>

#include <atomic>
#include <map>
#include <thread>

#include "base/host.h"
#include "isa/assemble.h"
#include "support/engines.h"

namespace skep::test {
namespace {

// Gives the 32 bits that a map holds for the key at the start of a packet, or 0.
class LookupProgram {
 public:
  LookupProgram(const Variant& variant, const MapSpec& spec)
      : engine_(variant.make()),
        map(engine_->create_map(spec)),
        program_(engine_->load(make_program("look_up", ProgramType::kXdp, assemble(R"(
          r2 = *(u32 *)(r1 + 0)
          r1 = map(0)
          call 1
          if r0 == 0 goto +1
          r0 = *(u32 *)(r0 + 0)
          exit)")),
                               std::array{&map}, {})) {}

  std::uint32_t look_up(Bytes key) {
    key.resize(128);
    return runner_->run({.packet = key, .timed = false}).retval();
  }

 private:
  std::unique_ptr<Engine> engine_;

 public:
  Map& map;

 private:
  LoadedProgram& program_;
  std::unique_ptr<Runner> runner_ = program_.make_runner({});
};

Bytes key_of_few_kinds(Random& random, std::uint32_t key_bytes) {
  Bytes key(key_bytes);
  for (int changed = 0; changed < 3; ++changed)
    key[random.below(key_bytes)] = random.pick({0x01, 0x40, 0x80, 0xff});
  return key;
}

class QuickLookups : public OnEngine {};

// User space's lookup walks the trie itself, and the C++ search of a hash table's chain.
TEST_P(QuickLookups, AgreeWithUserSpace) {
  std::uint32_t found = 0;
  for (std::uint32_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const bool is_trie = seed % 2 == 0;
    const std::uint32_t key_bytes =
        is_trie ? random.pick({5, 8, 12, 20, 28}) : random.pick({3, 4, 8, 13, 36, 64, 65});
    LookupProgram program(GetParam(),
                          {"map", is_trie ? MapType::kLpmTrie : MapType::kHash, key_bytes, 4,
                           random.pick({2U, 100U}), map_flag::kNoPrealloc});
    std::vector<Bytes> keys(150);
    for (Bytes& key : keys) {
      key = key_of_few_kinds(random, key_bytes);
      const std::uint32_t longest = 8 * (key_bytes - 4);
      if (is_trie)
        write_unaligned(key.data(), random.one_in(2) ? longest : random.below(longest + 2));
    }
    for (std::uint32_t step = 1; step < 2000; ++step) {
      const Bytes& key = keys[random.below(keys.size())];
      if (step % 500 < 100) {
        random.one_in(3) ? program.map.erase(key) : program.map.update(key, bytes_of(step), 0);
        continue;
      }
      Bytes expected(4);
      found += program.map.lookup(key, expected) == 0 ? 1 : 0;
      ASSERT_EQ(program.look_up(key), read_unaligned<std::uint32_t>(expected.data()))
          << "seed " << seed << ", step " << step;
    }
  }
  EXPECT_GT(found, 10'000U);
}

TEST_P(QuickLookups, FindWhatStaysWhileAnotherThreadChangesTheRest) {
  for (const MapType type : {MapType::kLpmTrie, MapType::kHash}) {
    LookupProgram program(GetParam(), {"map", type, 8, 4, 7, map_flag::kNoPrealloc});
    const auto key_for = [](std::uint8_t n) { return Bytes{32, 0, 0, 0, n, 1, n, 1}; };
    for (const std::uint32_t n : {1, 2, 3})
      ASSERT_EQ(program.map.update(key_for(n), bytes_of(n), 0), 0);
    const std::jthread writer([&](const std::stop_token& token) {
      for (std::uint32_t n = 4; !token.stop_requested(); n = n == 255 ? 4 : n + 1) {
        program.map.update(key_for(n), bytes_of(n), 0);
        program.map.erase(key_for(n));
      }
    });
    for (std::uint32_t round = 0; round < 30'000; ++round)
      ASSERT_EQ(program.look_up(key_for(1 + round % 3)), 1 + round % 3);
  }
}

TEST(QuickLookupsInABudget, ATriesCacheDoesNotUseItUp) {
  const std::unique_ptr<Engine> engine =
      make_engine(EngineKind::kJit, {.max_memory_bytes = 1 << 20});
  EXPECT_NO_THROW(
      engine->create_map({"routes", MapType::kLpmTrie, 20, 4, 1024, map_flag::kNoPrealloc}));
}

std::vector<BatchItem> run_many(Runner& runner, std::size_t count) {
  static std::array<std::uint8_t, 64> input{};
  std::vector items(count, BatchItem{input.data(), input.size()});
  std::size_t done = 0;
  EXPECT_FALSE(runner.run_batch(items, {}, done));
  return items;
}

TEST_P(QuickLookups, TheClockOfABatchStaysWithinTheRealOne) {
  const std::unique_ptr<Engine> engine = GetParam().make();
  const std::unique_ptr<Runner> runner =
      engine->load(make_program("now", ProgramType::kXdp, assemble("call 5\nexit")), {}, {})
          .make_runner({});
  for (int round = 0; round < 200; ++round) {
    std::uint64_t last_ns = clock_ns();
    const std::vector<BatchItem> items = run_many(*runner, 2000);
    ASSERT_GT(items.back().value, items.front().value);
    for (const BatchItem& item : items) ASSERT_LE(std::exchange(last_ns, item.value), item.value);
    ASSERT_LE(last_ns, clock_ns());
  }
}

TEST_P(QuickLookups, EachBatchAsksForTheThreadsNameAfresh) {
  const std::unique_ptr<Engine> engine = GetParam().make();
  const Code code = assemble("r1 = r10\nr1 += -16\nr2 = 16\ncall 16\nr0 = *(u8 *)(r10 - 16)\nexit");
  const std::unique_ptr<Runner> runner =
      engine->load(make_program("name", ProgramType::kTracepoint, code), {}, {}).make_runner({});
  for (const char* name : {"a", "b"}) {
    std::jthread([&] {
      prctl(PR_SET_NAME, name);
      for (const BatchItem& item : run_many(*runner, 3))
        EXPECT_EQ(item.value, std::uint64_t{static_cast<std::uint8_t>(*name)});
    }).join();
  }
}

INSTANTIATE_TEST_SUITE_P(Each, QuickLookups, ::testing::Values(kJit, kInterpreter),
                         [](const auto& each) { return std::string(each.param.name); });

}  // namespace
}  // namespace skep::test
