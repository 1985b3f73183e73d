#include "runtime/interpreter/steps.h"

namespace skep::runtime {

std::vector<Step> decode_steps(const BoundProgram& bound) {
  const Code& code = bound.program().code;
  std::vector<Step> steps(code.size());
  for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
    const Instruction instruction = code[slot];
    Step& step = steps[slot] = {.opcode = instruction.opcode,
                                .dst = instruction.dst,
                                .src = instruction.src,
                                .offset = instruction.offset,
                                .imm = instruction.imm,
                                .site = bound.site_of(slot)};
    if (instruction.is_jump() || instruction.is_call(CallKind::kLocal)) {
      step.offset = static_cast<std::int32_t>(instruction.target(slot) - slot);
    }
    if (instruction.is_wide()) {
      step.imm = static_cast<std::int64_t>(bound.wide_value_at(slot));
    } else if (instruction.is_call(CallKind::kLocal)) {
      step.opcode = kLocalCallStep;
      step.imm = bound.program().functions[bound.callee_at(slot)].slot_count;
    } else if (instruction.is_call(CallKind::kHelper)) {
      const Helper& helper = bound.helper_at(slot);
      if (helper.id == helper_id("tail_call")) step.opcode = kTailCallStep;
      step.imm = static_cast<std::int64_t>(address_of(&helper));
    }
  }
  return steps;
}

}  // namespace skep::runtime
