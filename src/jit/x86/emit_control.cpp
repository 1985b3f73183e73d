// A function's frame, the order of its code, and the ways between its blocks.

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "base/error.h"
#include "jit/x86/emitter.h"

namespace skep::jit::x86 {
namespace {

using namespace asmjit::x86::regs;

RegisterFile describe_registers(bool steps_in_register) {
  RegisterFile file;
  for (const as::Gpq& reg : kFreeForC) file.usable.push_back(reg.id());
  for (const as::Gpq& reg : kKeptByC) {
    if (reg == kState || (reg == kSteps && steps_in_register)) continue;
    file.usable.push_back(reg.id());
    file.kept_by_helpers |= 1U << reg.id();
  }
  for (const as::Gpq& reg : kArguments) file.arguments.push_back(reg.id());
  return file;
}

as::CondCode code_for(Condition condition) {
  using enum as::CondCode;
  constexpr std::array kCodes = {kE, kNE, kB, kAE, kA, kBE, kL, kGE, kG, kLE, kNE, kE};
  return kCodes.at(static_cast<std::size_t>(condition));
}

}  // namespace

Emitter::Emitter(as::Assembler& assembler, const Stubs& stubs, FindCallee find_callee,
                 const Function& function)
    : a_(assembler),
      stubs_(stubs),
      find_callee_(std::move(find_callee)),
      f_(function),
      flow_(function),
      loops_(function, flow_),
      labels_(function.blocks.size()) {
  f_.for_each_node([&](Value, const Node& node) {
    steps_in_register_ |= node.is(Op::kCharge) && loops_.around(node.block) != nullptr;
  });
  allocation_ = allocate_registers(f_, describe_registers(steps_in_register_),
                                   estimate_frequencies(f_, flow_, loops_));
  plan_frame();
}

// Spill slots, then room for the registers that are saved around a call.
void Emitter::plan_frame() {
  int most_saved = 0;
  for (const auto& [call, saved] : allocation_.saved_around)
    most_saved = std::max(most_saved, std::popcount(saved));
  std::uint32_t slots = allocation_.slot_count + most_saved;
  // With the return address, an odd number keeps the stack aligned for calls.
  if (!allocation_.saved_around.empty()) slots |= 1;
  frame_bytes_ = static_cast<std::int32_t>(slots * 8);
}

void Emitter::emit() {
  for (const BlockId block : f_.layout) labels_[block] = a_.newLabel();
  enter();
  for (std::size_t i = 0; i < f_.layout.size(); ++i) {
    const BlockId block = f_.layout[i];
    next_block_ = i + 1 < f_.layout.size() ? f_.layout[i + 1] : kNoBlock;
    const Loop* loop = loops_.around(block);
    if (loop != nullptr && loop->header == block) a_.align(asmjit::AlignMode::kCode, 16);
    a_.bind(labels_[block]);
    for (const Value value : f_.blocks[block].nodes) emit_node(value, f_[value]);
  }
  next_block_ = kNoBlock;
  for (const auto& [label, emit_code] : cold_code_) {
    a_.bind(label);
    emit_code();
  }
}

void Emitter::enter() {
  if (frame_bytes_ != 0) a_.sub(rsp, frame_bytes_);
  load_steps();
  std::vector<Move> moves;
  for (const Value value : f_.blocks[0].nodes) {
    if (!f_[value].is(Op::kParameter)) continue;
    moves.push_back({location(value), Location::of_register(kArguments.at(f_[value].imm).id())});
  }
  move_all(std::move(moves));
}

void Emitter::leave() {
  store_steps();
  if (frame_bytes_ != 0) a_.add(rsp, frame_bytes_);
}

void Emitter::emit_node(Value value, const Node& node) {
  switch (node.op) {
    case Op::kParameter:
    case Op::kPhi: break;
    case Op::kConstant: move(location(value), {Location::Kind::kConstant, node.imm}); break;
    case Op::kState: move(location(value), {Location::Kind::kState, node.imm}); break;
    case Op::kAdd:
    case Op::kSubtract:
    case Op::kMultiply:
    case Op::kAnd:
    case Op::kOr:
    case Op::kXor: emit_simple(value, node); break;
    case Op::kMultiplyHigh: emit_multiply_high(value, node); break;
    case Op::kDivide:
    case Op::kModulo:
    case Op::kSignedDivide:
    case Op::kSignedModulo: emit_division(value, node); break;
    case Op::kShiftLeft:
    case Op::kShiftRight:
    case Op::kShiftSigned:
    case Op::kRotateLeft: emit_shift(value, node); break;
    case Op::kSignExtend: emit_sign_extension(value, node); break;
    case Op::kSwapBytes: emit_byte_swap(value, node); break;
    case Op::kSelect: emit_select(value, node); break;
    case Op::kLoad: emit_load(value, node); break;
    case Op::kStore: emit_store(node); break;
    case Op::kAtomic: emit_atomic(value, node); break;
    case Op::kCheck: emit_check(node); break;
    case Op::kCallHelper:
    case Op::kCallByNumber:
    case Op::kCallFunction:
    case Op::kFindInHash:
    case Op::kLoadPacket: emit_call(value, node); break;
    case Op::kTailCall: emit_tail_call(node); break;
    case Op::kEnter: emit_enter(node); break;
    case Op::kCharge:
      a_.emit(as::Inst::kIdSub, steps_in_register_ ? Operand(kSteps) : Operand(field::kStepsLeft),
              Imm(std::min<std::int64_t>(node.imm, std::numeric_limits<std::int32_t>::max())));
      a_.js(trap(Trap::kEndless, node));
      break;
    case Op::kTakeRound:
      a_.dec(field::kLoopRoundsLeft);
      a_.mov(target_for(value), field::kLoopRoundsLeft);
      finish(value, target_for(value));
      break;
    case Op::kJump: follow_edge(node.block, 0); break;
    case Op::kBranch: emit_branch(node); break;
    case Op::kReturn:
      move(Location::of_register(rax.id()), location(node.inputs[0]));
      leave();
      a_.ret();
      break;
    default: fail("internal error: the JIT left a `{}` node for its back end", info(node.op).name);
  }
}

// Sets the flags, and returns the code that holds if the node's condition does.
as::CondCode Emitter::compare(const Node& node) {
  Value first = node.inputs[0];
  Value second = node.inputs[1];
  Condition condition = node.condition;
  if (f_[second].fused || location(first).is(Location::Kind::kConstant) ||
      (tests_bits(condition) && register_of(first) && !register_of(second) &&
       !f_.constant_of(second))) {
    std::swap(first, second);
    condition = mirrored(condition);
  }
  const unsigned bits = f_[first].fused ? f_[first].bytes * 8 : node.bits;
  Operand left = operand(first, bits, rcx);
  if (left.isImm()) left = sized(in_register(first, rcx), bits);
  Operand right = operand(second, bits, rax);
  if (right.isMem() && (left.isMem() || tests_bits(condition)))
    right = sized(in_register(second, rax), bits);
  if (!tests_bits(condition) && left.isReg() && f_.constant_of(second) == 0) {
    a_.emit(as::Inst::kIdTest, left, left);
  } else {
    a_.emit(tests_bits(condition) ? as::Inst::kIdTest : as::Inst::kIdCmp, left, right);
  }
  return code_for(condition);
}

void Emitter::emit_select(Value value, const Node& node) {
  as::CondCode code = compare(node);
  const as::Gp target = target_for(value);
  Value chosen = node.inputs[2];
  Value otherwise = node.inputs[3];
  if (register_of(chosen) == target) {
    std::swap(chosen, otherwise);
    code = as::negateCond(code);
  }
  load(target, location(otherwise));
  a_.cmov(code, target, in_register(chosen, rcx));
  finish(value, target);
}

std::vector<Move> Emitter::edge_moves(BlockId from, std::size_t successor) const {
  std::vector<Move> moves;
  for (const Value value : f_.blocks[f_.blocks[from].successors[successor]].nodes) {
    if (!f_[value].is(Op::kPhi)) break;
    const Location source = location(f_[value].inputs[flow_.edge_index(from, successor)]);
    if (source != location(value)) moves.push_back({location(value), source});
  }
  return moves;
}

void Emitter::follow_edge(BlockId from, std::size_t successor) {
  move_all(edge_moves(from, successor));
  const BlockId target = f_.blocks[from].successors[successor];
  if (target != next_block_) a_.jmp(labels_[target]);
}

void Emitter::emit_branch(const Node& node) {
  const BlockId from = node.block;
  const std::vector<BlockId>& successors = f_.blocks[from].successors;
  const auto is_bare = [&](std::size_t successor) { return edge_moves(from, successor).empty(); };
  const auto repeats = [&](std::size_t successor) {
    return flow_.retreats(from, successors[successor]);
  };

  // One edge is jumped to, and the other's moves follow the jump. Those of a loop stay in line.
  std::size_t jumped = 0;
  if (repeats(0) != repeats(1)) {
    const std::size_t back = repeats(0) ? 0 : 1;
    jumped = is_bare(back) ? back : 1 - back;
  } else if (successors[0] == next_block_ || (successors[1] != next_block_ && !is_bare(0))) {
    jumped = 1;
  }
  const as::CondCode code = compare(node);
  a_.j(jumped == 0 ? code : as::negateCond(code),
       is_bare(jumped) ? labels_[successors[jumped]]
                       : out_of_line([this, from, jumped] { follow_edge(from, jumped); }));
  follow_edge(from, 1 - jumped);
}

Label Emitter::out_of_line(std::function<void()> emit_code) {
  return cold_code_.emplace_back(a_.newLabel(), std::move(emit_code)).first;
}

Label Emitter::trap(Trap kind, const Node& node) {
  return out_of_line([this, kind, &node] {
    a_.mov(field::kSite, node.site);
    a_.mov(esi, static_cast<std::uint32_t>(kind));
    a_.mov(edx, node.bytes);
    a_.jmp(stubs_.trap);
  });
}

}  // namespace skep::jit::x86
