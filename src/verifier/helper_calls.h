#pragma once

#include "isa/instruction.h"
#include "linux/helpers.h"

// Which helper an instruction calls, if any.
namespace skep::verifier {

inline bool calls_helper(Instruction instruction, HelperId helper) {
  return instruction.is_call(CallKind::kHelper) && static_cast<HelperId>(instruction.imm) == helper;
}

inline bool calls_helper_with(Instruction instruction, HelperFlags flag) {
  if (!instruction.is_call(CallKind::kHelper)) return false;
  const HelperProto* proto = find_proto(static_cast<HelperId>(instruction.imm));
  return proto != nullptr && proto->has(flag);
}

inline bool is_tail_call(Instruction instruction) {
  return calls_helper(instruction, helper_id("tail_call"));
}

}  // namespace skep::verifier
