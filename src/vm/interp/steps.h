#pragma once

#include <cstdint>
#include <vector>

#include "vm/bound_program.h"

namespace skep::vm {

// What a step does: an instruction's opcode, or one of these.
enum StepCode : std::uint16_t {
  kLocalCallStep = 0xf5,
  kTailCallStep = 0xfd,

  // Added to the opcode of a load or store that needs no check, or has had it.
  kUnchecked = 0x100,

  // These keep track of provenance, as the Trackings do. Each then goes on to Step::then.
  kClearStep = 0x200,
  kCopyStep,
  kEitherStep,
  kDifferenceStep,
  kGlobalStep,
  kLoadNumberStep,
  kLoadPacketFieldStep,
  kLoadPointerStep,
  kStorePointerStep,

  // The commonest of those, with the instruction's own work done too.
  kMovePointerStep,
  kFillStep,
  kSpillStep,

  kFarStep,  // Its `imm` is the instruction, `window` its FarFlags, and `offset` leads to the next.
  kEntryStep,  // Comes before the entry point's first instruction, with the helper for far ones.
  kStepCodes,
};

// In an atomic step's `imm`, above the operation: what it fetches may be a pointer.
inline constexpr std::int64_t kFetchesPointer = std::int64_t{1} << 32;

// One slot of a program, with everything that it names already looked up.
struct Step {
  std::uint16_t code = 0;
  std::uint16_t then = 0;
  std::uint8_t dst = 0;
  std::uint8_t src = 0;
  std::uint16_t window = 0;  // Of an access: its likely_window().
  std::int32_t offset = 0;   // Of a jump or a local call: the distance in steps.
  Site site = 0;
  std::int64_t imm = 0;  // All of a wide load's value, or the address of a Helper.
};

// One kEntryStep, and then one step for each slot.
std::vector<Step> decode_steps(const BoundProgram& bound, bool checked);

}  // namespace skep::vm
