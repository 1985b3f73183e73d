#pragma once

#include <cstdint>
#include <optional>

#include "isa/instruction.h"
#include "vm/helper.h"

// The kernel's memory and arenas do not lie at the addresses that programs hold. An instruction
// that may reach them is "far", as the plan of vm/provenance.h finds. Neither backend translates
// one: both call a helper that carries it out, as Linux gives such loads an opcode of their own.
namespace skep::vm {

using FarFlags = std::uint8_t;
namespace far_flag {
inline constexpr FarFlags kKernel = 1 << 0;     // Where a bad load gives 0.
inline constexpr FarFlags kArena = 1 << 1;      // Where a bad store is ignored too.
inline constexpr FarFlags kOnlyArena = 1 << 2;  // It can be to nowhere else.
inline constexpr FarFlags kRemembers = 1 << 3;  // The provenance of what it stores is to be kept.
inline constexpr FarFlags kAllMemory = 1 << 4;  // Even outside the stack.
}  // namespace far_flag

inline bool is_address_space_cast(Instruction instruction) {
  return instruction.type() == InstructionClass::kAlu64 && instruction.alu_op() == AluOp::kMov &&
         instruction.offset == 1;
}

// The register that such an instruction's result goes to, if it has one.
inline std::optional<std::uint8_t> far_result_of(Instruction instruction) {
  if (instruction.is_atomic()) return register_loaded_by_atomic(instruction);
  return instruction.is_store() ? std::nullopt : std::optional<std::uint8_t>(+instruction.dst);
}

// Takes the base register, the source register, r0, the instruction and its flags.
Helper make_far_access();

}  // namespace skep::vm
