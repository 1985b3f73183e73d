// Prints the nanoseconds that one bpf(2) lookup in a hash map takes: the median of many batches.

#include <bpf/bpf.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

int main() {
  constexpr int kBatch = 500;
  const int map = bpf_map_create(BPF_MAP_TYPE_HASH, "lookups", 4, 4, 1, nullptr);
  int word = 0;
  if (map < 0 || bpf_map_update_elem(map, &word, &word, 0) != 0) return 1;
  std::array<std::chrono::nanoseconds, 101> batches{};
  for (std::chrono::nanoseconds& taken : batches) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kBatch; ++i) {
      if (bpf_map_lookup_elem(map, &word, &word) != 0) return 1;
    }
    taken = std::chrono::steady_clock::now() - start;
  }
  std::ranges::sort(batches);
  std::printf("%ld\n", batches[batches.size() / 2].count() / kBatch);
  return 0;
}
