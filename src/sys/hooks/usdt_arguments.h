#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "linux/kernel_description.h"

namespace skep::sys {

// Where a USDT probe's argument is, in the terms of <bpf/usdt.bpf.h>.
struct UsdtArgument {
  enum class Place : std::uint8_t { kConstant, kRegister, kMemory, kIndexedMemory };

  std::int64_t number = 0;  // The constant, or the displacement.
  Place place{};
  std::uint32_t index = 0;  // Registers are offsets in struct pt_regs.
  std::uint32_t scale_shift = 0;
  std::int16_t base = 0;
  bool is_signed = false;
  std::int8_t unused_bits = 0;  // Of 64.

  bool operator==(const UsdtArgument&) const = default;
};

// Each is "SIZE@OPERAND", with the operand as that machine's assembler spells it.
std::vector<UsdtArgument> parse_usdt_arguments(std::string_view text, Architecture architecture);

}  // namespace skep::sys
