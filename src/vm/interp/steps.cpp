#include "vm/interp/steps.h"

#include "vm/provenance.h"

namespace skep::vm {
namespace {

Step decode(const BoundProgram& bound, std::size_t slot, FarFlags far) {
  const Instruction instruction = bound.program().code[slot];
  Step step{.code = instruction.opcode,
            .dst = instruction.dst,
            .src = instruction.src,
            .offset = instruction.offset,
            .site = bound.site_of(slot),
            .imm = instruction.imm};
  if (instruction.is_jump() || instruction.is_call(CallKind::kSubprogram)) {
    step.offset = static_cast<std::int32_t>(instruction.target(slot) - slot);
  }
  if (instruction.is_wide()) {
    step.imm = static_cast<std::int64_t>(bound.wide_value_at(slot));
    step.offset = bound.program().code[slot + 1].imm;  // A global's, in its map's value.
  } else if (instruction.is_call(CallKind::kSubprogram)) {
    step.code = kLocalCallStep;
    step.imm = bound.program().functions[bound.callee_at(slot)].slot_count;
  } else if (bound.calls_runtime_at(slot)) {
    const Helper& helper = bound.helper_at(slot, far != 0);
    if (helper.id == helper_id("tail_call")) step.code = kTailCallStep;
    step.imm = static_cast<std::int64_t>(address_of(&helper));
  } else if (far != 0) {
    step.code = kFarStep;
    step.window = far;
    step.imm = std::bit_cast<std::int64_t>(instruction);
    step.offset = -static_cast<std::int32_t>(slot + 1);
  }
  return step;
}

void track_arithmetic(Step& step, Instruction instruction, Tracking tracking) {
  step.then = step.code;
  switch (tracking) {
    case Tracking::kClear: step.code = kClearStep; break;
    case Tracking::kCopy:
      step.code = instruction.alu_op() == AluOp::kMov ? kMovePointerStep : kCopyStep;
      break;
    case Tracking::kEither: step.code = kEitherStep; break;
    case Tracking::kDifference: step.code = kDifferenceStep; break;
    case Tracking::kGlobal: step.code = kGlobalStep; break;
    default: break;
  }
}

// Windows go to the checked accesses in turn, so that few share one. `turn` counts those.
void track_access(Step& step, Instruction instruction, const ProvenancePlan& plan, std::size_t slot,
                  Site& turn) {
  const bool is_atomic = instruction.mode() == MemoryMode::kAtomic;
  const bool reads = is_atomic ? instruction.atomic_op() == AtomicOp::kLoadAcquire
                               : instruction.type() == InstructionClass::kLdx;
  const bool is_safe = is_within_frame(instruction);
  if (!plan.expects_packet[slot] && (is_atomic || !is_safe)) ++turn;
  step.window =
      likely_window(plan.expects_packet[slot], reads ? Access::kRead : Access::kWrite, turn);
  if (is_atomic) {
    if (plan.tracking[slot] == Tracking::kRecall) step.imm |= kFetchesPointer;
    return;
  }
  step.then = kUnchecked + step.code;
  switch (plan.tracking[slot]) {
    case Tracking::kNone: step.code = is_safe ? step.then : step.code; return;
    case Tracking::kClear: step.code = is_safe ? kClearStep : kLoadNumberStep; break;
    case Tracking::kPacketField: step.code = kLoadPacketFieldStep; break;
    case Tracking::kRecall: step.code = is_safe ? kFillStep : kLoadPointerStep; break;
    default: step.code = is_safe ? kSpillStep : kStorePointerStep; break;
  }
  // None of these has an immediate of its own.
  step.imm = step.code == kLoadNumberStep ? instruction.access_bytes() : plan.tracks_all_memory;
}

}  // namespace

std::vector<Step> decode_steps(const BoundProgram& bound, bool checked) {
  const Code& code = bound.program().code;
  const ProvenancePlan plan = plan_provenance(bound, checked);
  std::vector<Step> steps(1 + code.size());
  steps.front() = {.code = kEntryStep,
                   .imm = static_cast<std::int64_t>(address_of(&bound.far_access()))};
  Site turn = bound.site_of(0);
  for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
    const Instruction instruction = code[slot];
    Step& step = steps[1 + slot] = decode(bound, slot, plan.far_at(slot));
    if (!checked || step.code == kFarStep || instruction.is_control() ||
        instruction.is_packet_load())
      continue;
    if (instruction.is_alu() || instruction.is_wide()) {
      track_arithmetic(step, instruction, plan.tracking[slot]);
    } else {
      track_access(step, instruction, plan, slot, turn);
    }
  }
  return steps;
}

}  // namespace skep::vm
