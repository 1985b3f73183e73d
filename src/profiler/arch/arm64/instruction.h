#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "bpf/arch/arm64/instructions.h"

namespace skep::profiler {

// An arm64 instruction.
struct Word {
  std::uint32_t bits;

  bool matches(std::uint32_t mask, std::uint32_t value) const { return (bits & mask) == value; }
  std::uint32_t field(unsigned low, unsigned width) const { return bits >> low & low_bits(width); }
  std::int64_t signed_field(unsigned low, unsigned width) const {
    return static_cast<std::int64_t>(sign_extend(field(low, width), width));
  }

  std::uint32_t target() const { return field(0, 5); }
  std::uint32_t base() const { return field(5, 5); }

  // ldr or str of 64 bits, at [base, #offset].
  bool is_load() const { return matches(0xffc00000, 0xf9400000); }
  bool is_store() const { return matches(0xffc00000, 0xf9000000); }
  std::uint32_t offset() const { return 8 * field(10, 12); }

  // add of 64 bits with a constant, and that constant, which sub has too.
  bool is_addition() const { return matches(0xff800000, 0x91000000); }
  std::uint32_t addend() const { return field(10, 12) << 12 * field(22, 1); }

  // Where b or bl at this address goes.
  std::uint64_t destination(std::uint64_t address) const {
    return address + 4 * signed_field(0, 26);
  }

  // adrp, and what it gives at this address.
  bool is_page_address() const { return matches(0x9f000000, 0x90000000); }
  std::uint64_t page(std::uint64_t address) const {
    return (address & ~low_bits(12)) + (signed_field(5, 19) * 4 + field(29, 2)) * 4096;
  }
};

inline std::vector<Word> split_words(ByteView code) {
  std::vector<Word> words;
  for (std::size_t at = 0; at + sizeof(Word) <= code.size(); at += sizeof(Word))
    words.push_back(read_unaligned<Word>(&code[at]));
  return words;
}

}  // namespace skep::profiler
