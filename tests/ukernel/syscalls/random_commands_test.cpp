// The same seeded commands go to our kernel and to Linux, and every answer must be the same.

#include <algorithm>
#include <functional>
#include <set>

#include "base/host.h"
#include "base/mapping.h"
#include "base/text.h"
#include "ukernel/syscalls/caller.h"

namespace skep::test {
namespace {

using Transcript = std::vector<std::string>;
using Script = std::function<Transcript(Caller&, Random&)>;
using enum MapType;
using enum uapi::bpf_cmd;

void expect_same_answers(const Script& script, std::uint32_t seeds, const Variant& ours = kJit) {
  SKEP_SKIP_IF(find_obstacle_to_comparing());
  const OnCpu first(0);
  for (std::uint32_t seed = first_seed(); seed < first_seed() + count_seeds(seeds); ++seed) {
    const auto play = [&](const Variant& variant) {
      Caller caller(variant);
      Random random(seed);
      return script(caller, random);
    };
    const Transcript expected = play(kKernel);
    const Transcript found = play(ours);
    for (std::size_t i = 0; i < expected.size(); ++i)
      ASSERT_EQ(found.at(i), expected[i]) << "seed " << seed << ", step " << i;
  }
}

// A sound definition of each type.
const std::vector<uapi::map_create_attr>& definitions() {
  static const std::vector<uapi::map_create_attr> all = {
      {number(kHash), 4, 8, 6},
      {number(kArray), 4, 8, 6},
      {number(kPercpuHash), 4, 8, 6},
      {number(kPercpuArray), 4, 8, 6},
      {number(kLruHash), 4, 8, 6},
      {number(kLruPercpuHash), 4, 8, 6},
      {number(kRhash), 4, 8, 6, map_flag::kNoPrealloc},
      {number(kLpmTrie), 8, 8, 6, map_flag::kNoPrealloc},
      {number(kQueue), 0, 8, 6},
      {number(kStack), 0, 8, 6},
      {number(kProgArray), 4, 4, 6},
      {number(kArrayOfMaps), 4, 4, 6},
      {number(kHashOfMaps), 4, 4, 6},
      {number(kBloomFilter), 0, 8, 1 << 16},
      {number(kRingbuf), 0, 0, 1 << 16},
      {number(kUserRingbuf), 0, 0, 1 << 16},
  };
  return all;
}

// One or two things are changed in a sound definition.
Transcript define_maps(Caller& caller, Random& random) {
  const int types = caller.load_types();
  const int inner = caller.create(kArray, 4, 4, 1);
  Transcript lines;
  // These hold the kernel's objects, so their elements cannot be compared.
  std::vector<uapi::map_create_attr> all = {
      {number(kStackTrace), 4, 8, 6},
      {number(kArena), 0, 0, 6, map_flag::kMappable},
      {number(kCgroupStorage), 8, 8},
  };
  for (const MapType type : {kPerfEventArray, kCgroupArray, kDevmap, kDevmapHash, kCpumap, kXskmap,
                             kSockmap, kSockhash, kReuseportSockarray})
    all.push_back({number(type), 4, 4, 6});
  for (const MapType type : {kSkStorage, kTaskStorage, kInodeStorage, kCgrpStorage}) {
    all.push_back({.map_type = number(type),
                   .key_size = 4,
                   .value_size = 8,
                   .map_flags = map_flag::kNoPrealloc,
                   .btf_fd = number(types),
                   .btf_key_type_id = 1,
                   .btf_value_type_id = 3});
  }
  all.insert(all.end(), definitions().begin(), definitions().end());
  for (uapi::map_create_attr given : all) {
    given.inner_map_fd = inner;
    for (int left = random.between(1, 2); left > 0; --left) {
      switch (random.below(8)) {
        case 0: given.key_size = random.pick({0, 1, 4, 8, 300}); break;
        case 1: given.value_size = random.pick({0, 3, 4, 8, 40'000}); break;
        case 2: given.max_entries = random.pick({0, 1, 7, 64}); break;
        case 3:
        case 4:
          given.map_flags ^= 1U << random.pick({0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 19, 30});
          break;
        case 5: given.map_extra = random.pick({1, 100}); break;
        case 6: given.map_name = {'a', random.pick({'.', '_', '-'})}; break;
        default:
          given.btf_fd = random.pick({types, types, types, inner, 999});
          given.btf_key_type_id = random.pick({0, 1, 1, 1, 3});
          given.btf_value_type_id = random.pick({0, 1, 3, 3, 77});
      }
    }
    const int fd = caller.create(given);
    std::string line = fmt::format(
        "{}, key {}, value {}, entries {}, flags {:#x}, extra {}, name '{}', types {} {} {}: {}",
        name_of(MapType{given.map_type}), given.key_size, given.value_size, given.max_entries,
        given.map_flags, given.map_extra, given.map_name.data(), given.btf_fd == number(types),
        given.btf_key_type_id, given.btf_value_type_id, std::min(fd, 0));
    if (fd >= 0) {
      auto found = caller.info<uapi::bpf_map_info>(fd);
      found.id = 0;
      found.btf_id = std::min(found.btf_id, 1U);
      line += " " + to_hex(bytes_of(found));
    }
    lines.push_back(line);
  }
  return lines;
}

TEST(RandomCommands, MapDefinitionsAgreeWithTheKernel) { expect_same_answers(define_maps, 100); }

class ElementScript {
 public:
  ElementScript(Caller& caller, Random& random, uapi::map_create_attr definition)
      : caller_(caller), random_(random), type_(MapType{definition.map_type}) {
    objects_ = {caller.create(kArray, 4, 4, 1), caller.create(kArray, 4, 8, 1),
                caller.load(ProgramType::kSchedCls, "r0 = 0\nexit"),
                caller.load(ProgramType::kSocketFilter, "r0 = 0\nexit"), 999};
    definition.inner_map_fd = objects_[0];
    if ((type_ == kHash || type_ == kArray || type_ == kRhash) && random.one_in(2)) {
      definition.btf_fd = caller.load_types();
      definition.btf_key_type_id = 1;
      definition.btf_value_type_id = 3;
    }
    key_bytes_ = definition.key_size;
    value_bytes_ = definition.value_size;
    definition.map_flags |= random.one_in(12) ? random.pick({8, 16}) : 0;
    map_ = caller.create(definition);
  }

  std::string step() {
    const std::uint32_t choice = random_.below(200);
    if (choice == 0)
      return fmt::format("freeze: {}",
                         caller_.call(BPF_MAP_FREEZE, uapi::map_elem_attr{descriptor()}));
    if (choice < 20) return change_batch(BPF_MAP_UPDATE_BATCH);
    if (choice < 30) return change_batch(BPF_MAP_DELETE_BATCH);
    if (choice < 45) return read_batches(BPF_MAP_LOOKUP_BATCH);
    if (choice < 48) return read_batches(BPF_MAP_LOOKUP_AND_DELETE_BATCH);
    return use_element(random_.pick({BPF_MAP_UPDATE_ELEM, BPF_MAP_UPDATE_ELEM, BPF_MAP_UPDATE_ELEM,
                                     BPF_MAP_LOOKUP_ELEM, BPF_MAP_LOOKUP_ELEM, BPF_MAP_DELETE_ELEM,
                                     BPF_MAP_LOOKUP_AND_DELETE_ELEM, BPF_MAP_GET_NEXT_KEY}));
  }

 private:
  bool holds_objects() const { return value_bytes_ == 4; }
  bool is_hashed() const {
    return type_ == kHashOfMaps ||
           (info(type_).contents == MapContents::kKeyed && type_ != kLpmTrie);
  }
  std::uint32_t descriptor() {
    return random_.one_in(40) ? random_.pick({objects_[2], 999}) : map_;
  }
  std::uint64_t pointer(const Bytes& bytes) {
    return random_.one_in(40) ? 0 : address_of(bytes.data());
  }

  std::uint64_t flags() {
    constexpr std::uint64_t kOnLastCpu = uapi::BPF_F_CPU;
    if (!random_.one_in(3)) return 0;
    return random_.pick<std::uint64_t>({1,
                                        1,
                                        2,
                                        2,
                                        3,
                                        4,
                                        4,
                                        5,
                                        6,
                                        8,
                                        9,
                                        10,
                                        11,
                                        16,
                                        17,
                                        18,
                                        19,
                                        24,
                                        32,
                                        std::uint64_t{1} << 32,
                                        kOnLastCpu | std::uint64_t{possible_cpus() - 1} << 32,
                                        kOnLastCpu | std::uint64_t{possible_cpus()} << 32});
  }

  std::size_t value_bytes(std::uint64_t flags) const {
    const bool is_for_each_cpu = (flags & (uapi::BPF_F_CPU | uapi::BPF_F_ALL_CPUS)) == 0;
    return value_bytes_ * (info(type_).per_cpu && is_for_each_cpu ? possible_cpus() : 1);
  }

  Bytes key() {
    if (type_ == kLpmTrie)
      return {random_.pick<std::uint8_t>({0, 1, 8, 32, 33}), 0, 0, 0, 0, 0, 0, 0};
    return to_bytes(bytes_of(random_.below(9)).first(key_bytes_));
  }

  Bytes value(std::uint64_t flags) {
    if (holds_objects()) return to_bytes(bytes_of(objects_[random_.below(objects_.size())]));
    Bytes bytes(value_bytes(flags));
    for (std::size_t at = 4; at < bytes.size(); at += 8) bytes[at] = random_.below(16);
    return bytes;
  }

  // Descriptors and ids differ.
  std::string show(ByteView value) const { return holds_objects() ? "object" : to_hex(value); }

  std::string use_element(uapi::bpf_cmd command) {
    const bool takes_value = command != BPF_MAP_DELETE_ELEM || random_.one_in(20);
    const bool takes_flags =
        (command != BPF_MAP_DELETE_ELEM && command != BPF_MAP_GET_NEXT_KEY) || random_.one_in(10);
    const std::uint64_t chosen = takes_flags ? flags() : 0;
    const Bytes given_key = key();
    Bytes given = value(chosen);
    given.resize(std::max<std::size_t>(given.size(), key_bytes_));
    const uapi::map_elem_attr element{.map_fd = descriptor(),
                                      .key = pointer(given_key),
                                      .value = takes_value ? pointer(given) : 0,
                                      .flags = chosen};
    // Each kernel has its own order of a hash table's keys.
    if (command == BPF_MAP_GET_NEXT_KEY && is_hashed()) return "";
    const int status = caller_.call(command, element);
    return fmt::format("command {}, key {}{}, flags {:#x}: {}, value {}", number(command),
                       to_hex(given_key), element.key == 0 || element.value == 0 ? ", null" : "",
                       chosen, status, status == 0 ? show(given) : "");
  }

  std::string change_batch(uapi::bpf_cmd command) {
    uapi::batch_attr batch{
        .count = random_.below(4), .map_fd = descriptor(), .elem_flags = flags()};
    Bytes keys;
    Bytes values;
    for (std::uint32_t i = 0; i < batch.count; ++i) {
      append(keys, key());
      append(values, value(batch.elem_flags));
    }
    batch.keys = pointer(keys);
    batch.values = pointer(values);
    const int status = caller_.kernel().call(command, batch);
    return fmt::format("command {}, keys {}, flags {:#x}: {}, count {}", number(command),
                       to_hex(keys), batch.elem_flags, status, batch.count);
  }

  std::string read_batches(uapi::bpf_cmd command) {
    const std::uint64_t chosen = flags();
    std::uint32_t room = random_.between(1, 4);
    std::uint64_t place = 0;
    std::set<std::string> entries;
    int status = 0;
    for (bool started = false; status == 0 || status == -ENOSPC; started |= status == 0) {
      room += status == -ENOSPC ? 1 : 0;
      Bytes keys(room * key_bytes_);
      Bytes values(room * value_bytes(chosen));
      uapi::batch_attr batch{started ? address_of(&place) : 0,
                             address_of(&place),
                             address_of(keys.data()),
                             address_of(values.data()),
                             room,
                             number(map_),
                             chosen};
      status = caller_.kernel().call(command, batch);
      for (std::uint32_t i = 0; i < batch.count && (status == 0 || status == -ENOENT); ++i) {
        entries.insert(to_hex(slice(keys, i * key_bytes_, key_bytes_)) + "=" +
                       show(slice(values, i * value_bytes(chosen), value_bytes(chosen))));
      }
    }
    return fmt::format("command {}, flags {:#x}: {}, {}", number(command), chosen, status,
                       join(std::vector(entries.begin(), entries.end()), " "));
  }

  Caller& caller_;
  Random& random_;
  MapType type_;
  std::vector<int> objects_;
  std::size_t key_bytes_;
  std::size_t value_bytes_;
  int map_;
};

class RandomElementCommands : public ::testing::TestWithParam<uapi::map_create_attr> {};

TEST_P(RandomElementCommands, AgreeWithTheKernel) {
  expect_same_answers(
      [](Caller& caller, Random& random) {
        ElementScript script(caller, random, GetParam());
        Transcript lines(120);
        std::ranges::generate(lines, [&] { return script.step(); });
        return lines;
      },
      10);
}

INSTANTIATE_TEST_SUITE_P(Each, RandomElementCommands, ::testing::ValuesIn(definitions()),
                         [](const auto& each) { return name_of(MapType{each.param.map_type}); });

std::string list_keys(const Caller& caller, int map) {
  std::set<std::uint32_t> keys;
  std::uint32_t key = 0;
  for (uapi::map_elem_attr next{.map_fd = number(map), .next_key = address_of(&key)};
       caller.call(BPF_MAP_GET_NEXT_KEY, next) == 0; next.key = address_of(&key)) {
    keys.insert(key);
  }
  std::string text;
  for (const std::uint32_t each : keys) text += fmt::format("{} ", each);
  return text;
}

// The packet has an operation, a key and an update's flags.
constexpr auto kUseLruMap = R"(
    r2 = *(u32 *)(r1 + 0)
    r3 = *(u32 *)(r1 + 4)
    r4 = r2
    r4 += 16
    r0 = 0
    if r4 > r3 goto out
    r5 = *(u32 *)(r2 + 0)
    r4 = *(u32 *)(r2 + 8)
    r3 = *(u32 *)(r2 + 4)
    *(u64 *)(r10 - 8) = r3
    r1 = map(0)
    r2 = r10
    r2 += -8
    r3 = r2
    if r5 == 1 goto update
    if r5 == 2 goto remove
    call bpf_map_lookup_elem
    if r0 == 0 goto out
    r0 = 1
    exit
  update:
    call bpf_map_update_elem
    exit
  remove:
    call bpf_map_delete_elem
  out:
    exit)";

// Programs on any CPU, and user space on the first.
Transcript use_lru_map(Caller& caller, Random& random) {
  const std::uint32_t entries = random.pick({1, 2, 5, 16, 61, 300, 700});
  const MapType type = random.pick({kLruHash, kLruPercpuHash});
  const std::uint32_t flags = random.pick({0U, 0U, map_flag::kNoCommonLru});
  const int map = caller.create(type, 4, 8, entries, flags);
  const int program = caller.load(ProgramType::kXdp, kUseLruMap, {map});
  const std::uint32_t cpus = random.one_in(2) ? 1 : possible_cpus();
  const std::uint32_t lookups = random.pick({1, 4, 12});
  Bytes value(std::size_t{8} * possible_cpus());
  Transcript lines;
  std::optional<OnCpu> place;
  for (std::uint32_t step = 0; step < 100 + (entries * (4 + lookups)); ++step) {
    if (random.one_in(entries)) place.emplace(random.below(cpus));
    const std::uint32_t key = random.below(random.pick({entries, 3 * entries}) + 1);
    const std::uint32_t demand = random.pick({0, 0, 0, 1, 2});
    const std::uint32_t operation =
        random.below(4 + lookups) >= 4 ? 0 : random.pick({1, 1, 1, 1, 1, 2});
    std::int64_t result = 0;
    if (sched_getcpu() == 0 && random.one_in(4)) {
      result = caller.call(operation == 0 ? BPF_MAP_LOOKUP_ELEM : BPF_MAP_UPDATE_ELEM,
                           uapi::map_elem_attr{.map_fd = number(map),
                                               .key = address_of(&key),
                                               .value = address_of(value.data()),
                                               .flags = operation == 0 ? 0 : demand});
    } else {
      result = caller.run(program, bytes_of(std::array{operation, key, demand, 0U}));
    }
    lines.push_back(fmt::format("{} of {}, flags {}: operation {} on {}: {}", name_of(type),
                                entries, flags, operation, key, result));
    if (step % entries == 0) lines.push_back(list_keys(caller, map));
  }
  return lines;
}

TEST(RandomCommands, LruMapsEvictAsTheKernelDoes) {
  if (allowed_cpus().size() != possible_cpus()) GTEST_SKIP() << "it must run on every CPU";
  expect_same_answers(use_lru_map, 10);
}

// It reserves two records, and submits or discards the later one first.
std::string write_ring_producer(std::uint32_t first, std::uint32_t second, bool discards) {
  return fmt::format(R"(
      r1 = map(0)
      r2 = {}
      r3 = 0
      call bpf_ringbuf_reserve
      if r0 == 0 goto out
      r6 = r0
      *(u8 *)(r6 + {}) = 7
      r1 = map(0)
      r2 = {}
      r3 = 0
      call bpf_ringbuf_reserve
      if r0 == 0 goto one
      *(u8 *)(r0 + 0) = 9
      r1 = r0
      r2 = 0
      call bpf_ringbuf_{}
    one:
      r1 = r6
      r2 = 0
      call bpf_ringbuf_submit
    out:
      r1 = map(0)
      r2 = {}
      call bpf_ringbuf_query
      exit)",
                     first, first - 1, second, discards ? "discard" : "submit", first % 6);
}

// All of its pages are compared.
Transcript fill_ring(Caller& caller, Random& random) {
  const std::uint32_t page = page_bytes();
  const int ring = caller.create(kRingbuf, 0, 0, page, random.pick({0U, map_flag::kOverwrite}));
  MappedPages consumer;
  MappedPages all;
  EXPECT_EQ(caller.kernel().mmap(ring, {0, page, true}, consumer), 0);
  EXPECT_EQ(caller.kernel().mmap(ring, {0, std::uint64_t{4} * page}, all), 0);
  Transcript lines;
  for (int step = 0; step < 24 && all != nullptr; ++step) {
    const std::uint32_t first = 1 + random.below(page / 4);
    const std::uint32_t second = 1 + random.below(random.pick({16U, page / 4, page}));
    const int program = caller.load(ProgramType::kXdp,
                                    write_ring_producer(first, second, random.one_in(3)), {ring});
    lines.push_back(fmt::format("{} and {}: {}", first, second, caller.run(program)));
    for (std::size_t at = 0; at < std::size_t{4} * page; at += 8) {
      if (const auto word = read_unaligned<std::uint64_t>(all.get() + at); word != 0)
        lines.back() += fmt::format(" {}={:x}", at, word);
    }
    if (random.one_in(4)) std::copy_n(all.get() + page, 8, consumer.get());
  }
  return lines;
}

TEST(RandomCommands, RingsAreLaidOutAsInTheKernel) { expect_same_answers(fill_ring, 10); }

}  // namespace
}  // namespace skep::test
