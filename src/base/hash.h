#pragma once

#include <cstdint>
#include <string_view>

#include "base/bytes.h"

namespace skep {

// For tables of short strings, on which it is twice as fast as std::hash. It is never stored.
inline std::size_t hash_text(std::string_view text) {
  const auto mix = [](std::uint64_t state, std::uint64_t word) {
    const __uint128_t product = __uint128_t{state ^ word} * 0x9e37'79b9'7f4a'7c15;
    return static_cast<std::uint64_t>(product ^ (product >> 64));
  };
  const char* at = text.data();
  const char* end = at + text.size();
  std::uint64_t state = mix(0, text.size() + 1);
  if (text.size() >= 8) {
    for (; end - at > 8; at += 8) state = mix(state, read_unaligned<std::uint64_t>(at));
    return mix(state, read_unaligned<std::uint64_t>(end - 8));
  }
  std::uint64_t word = 0;
  if (text.size() >= 4) {
    word = std::uint64_t{read_unaligned<std::uint32_t>(end - 4)} << 32 |
           read_unaligned<std::uint32_t>(at);
  } else {
    for (const char letter : text) word = word << 8 | static_cast<std::uint8_t>(letter);
  }
  return mix(state, word);
}

}  // namespace skep
