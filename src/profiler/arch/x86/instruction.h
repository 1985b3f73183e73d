#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace skep::profiler {

// An x86-64 instruction, taken apart as far as its length and its general registers need.
// Registers have the machine's numbers.
struct Instruction {
  static constexpr std::uint8_t kNone = 0xff;

  std::uint8_t bytes = 0;
  std::uint8_t map = 0;  // 0 for a one-byte opcode, 1 after 0f, 2 after 0f 38, and so on.
  std::uint8_t opcode = 0;
  bool is_wide = false;
  bool is_vector = false;     // It has a VEX or EVEX prefix.
  bool is_in_thread = false;  // It has the prefix for fs.
  std::uint8_t reg = kNone;   // ModRM's field; without that, the opcode's low bits.
  std::uint8_t rm = kNone;    // If that operand is a register.
  std::uint8_t base = kNone;  // If it is in memory, at a register plus `displacement`.
  bool is_relative = false;   // Or at the next instruction plus that.
  std::int32_t displacement = 0;
  std::int64_t immediate = 0;

  // Absent if the code does not start with a whole one.
  static std::optional<Instruction> decode(ByteView code);

  // The register operand that it may change, of the instructions that frames are made with.
  std::uint8_t destination() const;
};

}  // namespace skep::profiler
