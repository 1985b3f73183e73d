#pragma once

#include <cstdint>
#include <vector>

#include "runtime/bound_program.h"

namespace skep::runtime {

// One slot of a program, with everything that it names already looked up.
struct Step {
  std::uint8_t opcode = 0;
  std::uint8_t dst = 0;
  std::uint8_t src = 0;
  std::int32_t offset = 0;  // Of a jump or a local call: the distance in steps.
  std::int64_t imm = 0;     // All of a wide load's value, or the address of a Helper.
  Site site = 0;
};

// Opcodes that no instruction has, for the kinds of call.
inline constexpr std::uint8_t kLocalCallStep = 0xf5;
inline constexpr std::uint8_t kTailCallStep = 0xfd;

std::vector<Step> decode_steps(const BoundProgram& bound);

}  // namespace skep::runtime
