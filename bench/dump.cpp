// Times reading all of one hash map in Linux, through our skeleton and through libbpf, which is
// given the same embedded object and the same map. Each adds up what it reads. They take turns.

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <functional>
#include <numeric>

#include "dumped.skel.hpp"

namespace {

constexpr std::uint32_t kEntries = 500'000;

struct Reader {
  const char* name;
  std::function<std::uint64_t()> sum;
  std::vector<double> times_ms;
};

std::uint64_t sum_ours(const dumped::Instance& instance) {
  std::uint64_t sum = 0;
  instance.maps.counts.for_each(
      [&](std::uint32_t key, std::uint64_t value) { sum += key + value; });
  return sum;
}

std::uint64_t sum_in_batches(int map, std::uint32_t room) {
  std::vector<std::uint32_t> keys(room);
  std::vector<std::uint64_t> values(room);
  std::uint64_t sum = 0;
  std::uint32_t position = 0;
  for (int status = 0, round = 0; status == 0; ++round) {
    std::uint32_t count = room;
    status = bpf_map_lookup_batch(map, round == 0 ? nullptr : &position, &position, keys.data(),
                                  values.data(), &count, nullptr);
    for (std::uint32_t i = 0; i < count; ++i) sum += keys[i] + values[i];
  }
  return sum;
}

std::uint64_t sum_one_by_one(int map) {
  std::uint64_t sum = 0;
  std::uint64_t value = 0;
  std::uint32_t key = 0;
  for (const void* last = nullptr; bpf_map_get_next_key(map, last, &key) == 0; last = &key) {
    if (bpf_map_lookup_elem(map, &key, &value) == 0) sum += key + value;
  }
  return sum;
}

std::uint64_t fill(const dumped::Instance& instance) {
  std::vector<std::uint32_t> keys(kEntries);
  std::iota(keys.begin(), keys.end(), 0);
  instance.maps.counts.update_batch(keys, std::vector<std::uint64_t>(keys.begin(), keys.end()));
  return std::uint64_t{kEntries} * (kEntries - 1);
}

int compare() {
  const dumped::Instance in_linux(skep::Engine({.kind = SKEP_KERNEL}));
  const dumped::Instance on_jit;
  const std::uint64_t expected = fill(in_linux);
  fill(on_jit);
  bpf_object* peer = bpf_object__open_mem(dumped::image().data(), dumped::image().size(), nullptr);
  bpf_map* shared = peer == nullptr ? nullptr : bpf_object__find_map_by_name(peer, "counts");
  if (shared == nullptr || bpf_map__reuse_fd(shared, in_linux.maps.counts.fd()) != 0 ||
      bpf_object__load(peer) != 0)
    return 1;
  const int map = bpf_map__fd(shared);

  std::vector<Reader> readers{
      {"skep", [&] { return sum_ours(in_linux); }},
      {"libbpf, in one batch", [&] { return sum_in_batches(map, kEntries); }},
      {"libbpf, 8,192 at a time", [&] { return sum_in_batches(map, 8192); }},
      {"libbpf, one at a time", [&] { return sum_one_by_one(map); }},
      {"skep, the JIT's map", [&] { return sum_ours(on_jit); }}};
  for (int round = 0; round < 21; ++round) {
    for (std::size_t turn = 0; turn < readers.size(); ++turn) {
      // Whoever follows another finds more of the map in the cache, so the order changes.
      Reader& reader = readers[(turn * (1 + round % 4) + round) % readers.size()];
      const std::clock_t start = std::clock();
      if (reader.sum() != expected) return 1;
      reader.times_ms.push_back(1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    }
  }
  std::printf("| reading 500,000 entries | least, ms | median, ms |\n|---|--:|--:|\n");
  for (auto& [name, sum, times] : readers) {
    std::ranges::sort(times);
    std::printf("| %s | %.1f | %.1f |\n", name, times.front(), times[times.size() / 2]);
  }
  bpf_object__close(peer);
  return 0;
}

}  // namespace

int main() {
  try {
    return compare();
  } catch (const skep::Error& error) {
    std::printf("Dumping is left out: %s\n", error.what());
  }
}
