#include "link/instruction_ages.h"

namespace skep {
namespace {

// What -mcpu=v4 adds.
bool is_version_4(Instruction instruction) {
  if (instruction.is_alu()) {
    const bool is_swap =
        instruction.alu_op() == AluOp::kEnd && instruction.type() == InstructionClass::kAlu64;
    return is_swap || instruction.offset != 0;
  }
  if (instruction.is_goto()) return instruction.type() == InstructionClass::kJmp32;
  return instruction.type() == InstructionClass::kLdx &&
         instruction.mode() == MemoryMode::kSignExtend;
}

}  // namespace

KernelVersion first_kernel_with(Instruction instruction) {
  if (instruction.is_control() && instruction.jump_op() == JumpOp::kMayGoto) return {6, 9};
  if (is_version_4(instruction)) return {6, 6};
  if (instruction.is_wide() && instruction.wide_kind() == WideKind::kFunction) return {5, 13};
  if (instruction.is_call(CallKind::kKernelFunction)) return {5, 13};
  if (instruction.type() == InstructionClass::kStx && instruction.mode() == MemoryMode::kAtomic) {
    const AtomicOp op = instruction.atomic_op();
    if (op == AtomicOp::kLoadAcquire || op == AtomicOp::kStoreRelease) return {6, 15};
    if (op != AtomicOp::kAdd) return {5, 12};
  }
  return {};
}

}  // namespace skep
