#include <algorithm>
#include <cerrno>
#include <map>
#include <thread>

#include "support/engines.h"

namespace skep::test {
namespace {

MapSpec spec_of(MapType type, std::uint32_t key_bytes, std::uint32_t entries,
                std::uint32_t flags = 0) {
  return {.name = "under_test",
          .type = type,
          .key_bytes = key_bytes,
          .value_bytes = 12,
          .max_entries = entries,
          .flags = flags};
}

Bytes random_key(Random& random, const MapSpec& spec) {
  Bytes key(spec.key_bytes);
  if (key.empty()) return key;
  if (spec.type != MapType::kLpmTrie) {
    key[info(spec.type).contents == MapContents::kKeyed && random.one_in(2) ? key.size() - 1 : 0] =
        random.below(10);
    return key;
  }
  key[0] = random.pick({0, 1, 7, 8, 9, 16, 32, 32, 33});
  for (std::uint8_t& byte : std::span(key).subspan(4)) byte = random.pick({0, 0, 0x80, 0x81});
  return key;
}

std::string list_entries(Map& map) {
  std::map<std::string, std::string> entries;
  map.for_each([&](ByteView key, ByteView value) { entries[to_hex(key)] = to_hex(value); });
  std::string text;
  for (const auto& [key, value] : entries) text += fmt::format("{}={} ", key, value);
  return text;
}

// A line for each operation, with all that it returned.
std::vector<std::string> operate(const Variant& variant, const MapSpec& spec, std::uint64_t seed) {
  const std::unique_ptr<Engine> engine = variant.make();
  Map& map = engine->create_map(spec);
  Random random(seed);
  std::vector<std::string> log;
  for (int step = 0; step < 150; ++step) {
    const Bytes key = random_key(random, spec);
    Bytes value(map.user_value_bytes());
    const std::uint32_t choice = random.below(20);
    std::string line;
    if (choice < 9) {
      for (std::size_t at = 0; at < value.size(); at += 16)
        std::ranges::copy(random.bytes(spec.value_bytes), &value[at]);
      const auto flags = random.pick<std::uint64_t>({0, 0, 0, 1, 2, 2, 3, 4, 0x100});
      line = fmt::format("update with flags {}: {}", flags, map.update(key, value, flags));
    } else if (choice < 13) {
      line = fmt::format("lookup: {}", map.lookup(key, value));
    } else if (choice < 16) {
      line = fmt::format("erase: {}", map.erase(key));
    } else if (choice < 19) {
      line = fmt::format("take: {}", map.take(key, value));
    } else if (!key.empty()) {
      line = list_entries(map);
    }
    log.push_back(fmt::format("{}; key {}, value {}", line, to_hex(key), to_hex(value)));
  }
  return log;
}

class MapKinds : public ::testing::TestWithParam<int> {};

// An LRU map is large enough never to evict, since the kernel's choice depends on the thread's CPU.
const std::vector<MapSpec>& specs() {
  static const std::vector<MapSpec> all = {
      spec_of(MapType::kArray, 4, 8),
      spec_of(MapType::kPercpuArray, 4, 8),
      spec_of(MapType::kHash, 4, 6),
      spec_of(MapType::kHash, 13, 6, map_flag::kNoPrealloc),
      spec_of(MapType::kPercpuHash, 8, 6),
      spec_of(MapType::kLruHash, 16, 4096),
      spec_of(MapType::kLruPercpuHash, 4, 4096),
      spec_of(MapType::kLpmTrie, 8, 12, map_flag::kNoPrealloc),
      spec_of(MapType::kQueue, 0, 4),
      spec_of(MapType::kStack, 0, 4),
      spec_of(MapType::kHash, 4, 6, map_flag::kUserReadOnly),
  };
  return all;
}

TEST_P(MapKinds, RandomOperationsAgreeWithTheKernel) {
  SKEP_SKIP_IF(find_kernel_obstacle({6, 13}));
  const MapSpec& spec = specs()[GetParam()];
  for (std::uint32_t seed = 0; seed < count_seeds(20); ++seed) {
    const std::vector<std::string> expected = operate(kKernel, spec, seed);
    for (const Variant& variant : {kJit, kInterpreter}) {
      const std::vector<std::string> found = operate(variant, spec, seed);
      for (std::size_t i = 0; i < expected.size(); ++i)
        ASSERT_EQ(found[i], expected[i])
            << spec.describe_shape() << ", seed " << seed << ", step " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Each, MapKinds, ::testing::Range(0, static_cast<int>(specs().size())));

class Maps : public OnEngine {
 protected:
  Map& create(MapType type, std::uint32_t key_bytes, std::uint32_t entries,
              std::uint32_t flags = 0) {
    MapSpec spec = spec_of(type, key_bytes, entries, flags);
    spec.value_bytes = 4;
    return engine_->create_map(spec);
  }

  static int put(Map& map, std::uint32_t key, std::uint32_t value, std::uint64_t flags = 0) {
    return map.update(bytes_of(key), bytes_of(value), flags);
  }

  // The value, or the negative error number.
  static std::int64_t get(Map& map, ByteView key) {
    std::uint32_t value = 0;
    const int status = map.lookup(key, mutable_bytes_of(value));
    return status == 0 ? std::int64_t{value} : status;
  }

  std::unique_ptr<Engine> engine_ = GetParam().make();
};

TEST_P(Maps, AHashMapGivesTheKernelsErrors) {
  Map& map = create(MapType::kHash, 4, 1);
  EXPECT_EQ(put(map, 1, 10, update_flag::kExist), -ENOENT);
  EXPECT_EQ(put(map, 1, 10, update_flag::kNoExist), 0);
  EXPECT_EQ(put(map, 1, 11, update_flag::kNoExist), -EEXIST);
  EXPECT_EQ(put(map, 2, 20), -E2BIG);
  EXPECT_EQ(get(map, bytes_of(1U)), 10);
  ASSERT_EQ(map.freeze(), 0);
  EXPECT_EQ(put(map, 1, 12), -EPERM);
}

TEST_P(Maps, AFullLruMapKeepsTheNewest) {
  Map& map = create(MapType::kLruHash, 4, 512);
  for (std::uint32_t key = 0; key < 5000; ++key) ASSERT_EQ(put(map, key, key), 0);
  EXPECT_EQ(get(map, bytes_of(4999U)), 4999);
  EXPECT_EQ(get(map, bytes_of(0U)), -ENOENT);
}

TEST_P(Maps, ATrieFindsTheLongestPrefix) {
  Map& map = create(MapType::kLpmTrie, 8, 4, map_flag::kNoPrealloc);
  ASSERT_EQ(map.update(from_hex("08000000 0a000000"), bytes_of(8U), 0), 0);
  ASSERT_EQ(map.update(from_hex("18000000 0a010200"), bytes_of(24U), 0), 0);
  EXPECT_EQ(get(map, from_hex("20000000 0a010203")), 24);
  EXPECT_EQ(get(map, from_hex("20000000 0a010303")), 8);
  EXPECT_EQ(get(map, from_hex("20000000 0b010203")), -ENOENT);
}

TEST_P(Maps, ABloomFilterKnowsWhatWasAdded) {
  if (GetParam().is_kernel()) {
    SKEP_SKIP_IF(find_kernel_obstacle({5, 16}));
  }
  Map& map = create(MapType::kBloomFilter, 0, 1000);
  for (std::uint32_t value = 0; value < 100; ++value)
    ASSERT_EQ(map.update({}, bytes_of(value), 0), 0);
  std::uint32_t false_hits = 0;
  for (std::uint32_t value = 0; value < 1100; ++value) {
    const int status = map.lookup({}, mutable_bytes_of(value));
    ASSERT_TRUE(value >= 100 || status == 0);
    false_hits += value >= 100 && status == 0 ? 1 : 0;
  }
  EXPECT_LT(false_hits, 50);
}

TEST_P(Maps, ABatchStopsAtItsFirstFailure) {
  Map& map = create(MapType::kHash, 4, 3);
  const std::vector<std::uint32_t> keys{1, 2, 3, 4};
  EXPECT_EQ(map.update_batch(bytes_in(keys), bytes_in(keys)), (BatchResult{3, -E2BIG}));
  EXPECT_EQ(get(map, bytes_of(3U)), 3);
  EXPECT_EQ(map.erase_batch(bytes_in(keys)), (BatchResult{3, -ENOENT}));
  EXPECT_EQ(list_entries(map), "");
}

TEST_P(Maps, ThreadsLoseNoEntries) {
  constexpr std::uint32_t kEach = 2000;
  Map& map = create(MapType::kHash, 4, 4 * kEach);
  {
    std::vector<std::jthread> threads;
    for (std::uint32_t first = 0; first < 4 * kEach; first += kEach) {
      threads.emplace_back([&map, first] {
        for (std::uint32_t key = first; key < first + kEach; ++key) {
          put(map, key, key);
          if (key % 2 != 0) map.erase(bytes_of(key));
        }
      });
    }
  }
  for (std::uint32_t key = 0; key < 4 * kEach; ++key)
    ASSERT_EQ(get(map, bytes_of(key)), key % 2 == 0 ? std::int64_t{key} : -ENOENT);
}

TEST_P(Maps, ABadShapeIsExplained) {
  EXPECT_NE(error_of([&] { create(MapType::kArray, 8, 1); }).find("key"), std::string::npos);
  EXPECT_NE(error_of([&] { create(MapType::kHash, 4, 0); }).find("max_entries"), std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(Each, Maps, ::testing::Values(kJit, kKernel),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace skep::test
