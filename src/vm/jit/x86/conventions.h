#pragma once

#include <asmjit/x86.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "vm/jit/emit/generator.h"

// How compiled code uses the machine.
//
// r15 points to the RunState. rax and rcx are scratch, and never hold a value from one node to the
// next. Our functions take their arguments where C does, and keep no other register for their
// caller. So a tail call is a plain jump, and a fault can drop any number of frames at once.
namespace skep::jit::x86 {

namespace as = asmjit::x86;
using asmjit::Operand;

inline constexpr as::Gpq kState = as::r15;

// Holds RunState::steps_left, in a function that charges inside a loop.
inline constexpr as::Gpq kSteps = as::r14;

inline constexpr std::array kArguments = {as::rdi, as::rsi, as::rdx, as::rcx, as::r8, as::r9};
inline constexpr std::array kKeptByC = {as::rbx, as::rbp, as::r12, as::r13, as::r14, as::r15};
inline constexpr std::array kFreeForC = {as::rdi, as::rsi, as::rdx, as::r8,
                                         as::r9,  as::r10, as::r11};

constexpr as::Mem state_field(std::size_t offset, std::uint32_t bytes = 8) {
  return as::ptr(kState, static_cast<std::int32_t>(offset), bytes);
}

namespace field {
using vm::RunState;
inline constexpr as::Mem kFrame = state_field(offsetof(RunState, frame));
inline constexpr as::Mem kLowestFrame = state_field(offsetof(RunState, lowest_frame));
inline constexpr as::Mem kPacket = state_field(offsetof(RunState, packet));
inline constexpr as::Mem kStepsLeft = state_field(offsetof(RunState, steps_left));
inline constexpr as::Mem kTailCallsLeft = state_field(offsetof(RunState, tail_calls_left));
inline constexpr as::Mem kLoopRoundsLeft = state_field(offsetof(RunState, loop_rounds_left));
inline constexpr as::Mem kUnwindStack = state_field(offsetof(RunState, unwind_stack));
inline constexpr as::Mem kScratch = state_field(offsetof(RunState, scratch));
inline constexpr as::Mem kAccessProvenance = state_field(offsetof(RunState, access_provenance));
inline constexpr as::Mem kContextSize = state_field(offsetof(RunState, context_size));
inline constexpr as::Mem kPrepareNext = state_field(offsetof(RunState, prepare_next));
inline constexpr as::Mem kSite = state_field(offsetof(RunState, site), 4);
inline constexpr as::Mem kFaulted = state_field(offsetof(RunState, faulted), 1);
}  // namespace field

// The low 8, 16, 32 or 64 bits of a register.
inline as::Gp sized(const as::Gp& reg, unsigned bits) {
  if (bits == 64) return reg.r64();
  if (bits == 32) return reg.r32();
  if (bits == 16) return reg.r16();
  return reg.r8();
}

}  // namespace skep::jit::x86
