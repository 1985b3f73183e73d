#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "base/bytes.h"
#include "base/host.h"

namespace skep::vm {

inline constexpr std::uint32_t kLongestShortKey = 64;

// Up to eight bytes of a key, padded with zeroes.
[[gnu::always_inline]] inline std::uint64_t key_word(const std::uint8_t* key, std::uint32_t bytes,
                                                     std::uint32_t offset) {
  if (bytes > kLongestShortKey && offset + 8 <= bytes)
    return read_unaligned<std::uint64_t>(key + offset);
  // Programs build short keys field by field, and a load that spans two recent stores has to wait
  // for both to reach the cache. Most fields are 32 bits wide.
  const auto half = [&](std::uint32_t at) -> std::uint64_t {
    std::uint32_t value = 0;
    if (at + 4 <= bytes) {
      value = read_unaligned<std::uint32_t>(key + at);
      asm("" : "+r"(value));  // Keeps the compiler from merging the halves into one load.
    } else {
      for (std::uint32_t i = at; i < bytes; ++i) value |= key[i] << (i - at) * 8;
    }
    return value;
  };
  return half(offset) | half(offset + 4) << 32;
}

inline constexpr std::uint64_t kGoldenRatio = 0x9e37'79b9'7f4a'7c15;

// The high bits are the best ones.
[[gnu::always_inline]] inline std::uint64_t hash_bytes(const std::uint8_t* key, std::uint32_t bytes,
                                                       std::uint64_t seed) {
  std::uint64_t hash = seed;
#pragma GCC unroll 8
  for (std::uint32_t offset = 0; offset < bytes; offset += 8) {
    const __uint128_t product =
        static_cast<__uint128_t>(hash ^ key_word(key, bytes, offset)) * kGoldenRatio;
    hash = static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
  }
  return hash;
}

// Varies between runs, so that no capture or program can be made to fill one chain.
inline std::uint64_t choose_hash_seed(const void* map) {
  const std::uint64_t now = clock_ns();
  return hash_bytes(bytes_of(now).data(), sizeof now, address_of(map));
}

using KeySeeds = std::array<std::uint64_t, kLongestShortKey / 8>;

inline KeySeeds choose_key_seeds(const void* map) {
  KeySeeds seeds{};
  std::uint64_t last = choose_hash_seed(map);
  for (std::uint64_t& seed : seeds)
    last = seed = hash_bytes(bytes_of(last).data(), sizeof last, kGoldenRatio);
  return seeds;
}

// For hash tables, whose lookups wait for it. A key's words are hashed side by side, by NH
// (Black and others, "UMAC"). The JIT's inline_hash_lookups() computes the same for short keys.
[[gnu::always_inline]] inline std::uint64_t hash_key(const std::uint8_t* key, std::uint32_t bytes,
                                                     const KeySeeds& seeds) {
  if (bytes <= 8) return (key_word(key, bytes, 0) ^ seeds[0]) * kGoldenRatio;
  const auto mix = [](std::uint64_t word, std::uint64_t seed) {
    return std::uint64_t{static_cast<std::uint32_t>(word + seed)} *
           static_cast<std::uint32_t>((word >> 32) + (seed >> 32));
  };
  std::uint64_t sum = 0;
  for (; bytes > kLongestShortKey; bytes -= kLongestShortKey, key += kLongestShortKey) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < seeds.size(); ++i)
      sum += mix(read_unaligned<std::uint64_t>(key + 8 * i), seeds[i]);
    sum = (sum ^ sum >> 32) * kGoldenRatio;
  }
#pragma GCC unroll 8
  for (std::uint32_t offset = 0; offset < bytes; offset += 8)
    sum += mix(key_word(key, bytes, offset), seeds[offset / 8]);
  return sum * kGoldenRatio;
}

}  // namespace skep::vm
