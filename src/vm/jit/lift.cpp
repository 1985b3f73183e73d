// Bytecode to IR. Each basic block becomes a block of nodes, and each register a variable, which
// build_ssa() then replaces with values. In a checked run every access gets a check; later passes
// remove those that they can prove needless.
//
// Inlining happens here, by lifting the callee in place with variables of its own. It still has its
// own stack frame, as a kInlinedFrame node, because a pointer must not reach from one frame into
// another. A bpf_loop whose callback is named in the same block becomes a plain loop around the
// inlined callback. A function that makes a tail call is never inlined, since the call replaces its
// frame.

#include "vm/jit/lift.h"

#include <algorithm>
#include <cerrno>
#include <optional>

#include "isa/structure.h"
#include "vm/jit/runtime_calls.h"

namespace skep::jit {
namespace {

constexpr std::uint32_t kDeepestInlining = 8;
static_assert(kDeepestInlining + 2 <= vm::kSpareFrames);

// Besides the registers, each frame has a variable for a bpf_loop that is inlined there.
constexpr std::uint8_t kRoundVariable = kRegisterCount;
constexpr std::uint32_t kVariablesPerFrame = kRegisterCount + 1;

Op op_for(Instruction instruction) {
  switch (instruction.alu_op()) {
    case AluOp::kAdd: return Op::kAdd;
    case AluOp::kSub: return Op::kSubtract;
    case AluOp::kMul: return Op::kMultiply;
    case AluOp::kDiv: return instruction.offset == 0 ? Op::kDivide : Op::kSignedDivide;
    case AluOp::kMod: return instruction.offset == 0 ? Op::kModulo : Op::kSignedModulo;
    case AluOp::kOr: return Op::kOr;
    case AluOp::kAnd: return Op::kAnd;
    case AluOp::kXor: return Op::kXor;
    case AluOp::kLsh: return Op::kShiftLeft;
    case AluOp::kRsh: return Op::kShiftRight;
    default: return Op::kShiftSigned;
  }
}

Condition condition_for(JumpOp op) {
  switch (op) {
    case JumpOp::kEq: return Condition::kEqual;
    case JumpOp::kNe: return Condition::kNotEqual;
    case JumpOp::kGt: return Condition::kAbove;
    case JumpOp::kGe: return Condition::kAboveOrEqual;
    case JumpOp::kLt: return Condition::kBelow;
    case JumpOp::kLe: return Condition::kBelowOrEqual;
    case JumpOp::kSgt: return Condition::kGreater;
    case JumpOp::kSge: return Condition::kGreaterOrEqual;
    case JumpOp::kSlt: return Condition::kLess;
    case JumpOp::kSle: return Condition::kLessOrEqual;
    default: return Condition::kAnyBit;
  }
}

using Values = std::array<Value, kArgumentCount>;

// Where nodes go. All the frames of one native function share it.
struct Cursor {
  Function function;
  BlockId block = 0;
  vm::Site site = 0;
  bool tracks = false;  // Whether the plan says that this instruction may carry a pointer.
  std::array<Value, kDeepestInlining + 1> frames{};

  // Variables are read at most once in a block, and written only at its end.
  struct Known {
    BlockId block = kNoBlock;
    Value value = 0;
    bool is_changed = false;
  };
  std::vector<Known> known;
  std::vector<std::uint32_t> changed;
};

// Lifts one copy of one BPF function.
class FrameLifter {
 public:
  FrameLifter(Unit& unit, Cursor& cursor, std::size_t index, FrameLifter* caller)
      : unit_(unit),
        cursor_(cursor),
        f_(cursor.function),
        index_(index),
        source_(unit.program().functions[index]),
        caller_(caller),
        depth_(caller == nullptr ? 0 : caller->depth_ + 1),
        first_variable_(f_.variable_count) {
    cursor.known.resize(f_.variable_count += kVariablesPerFrame);
  }

  // An inlined frame leaves its result in its caller's r0, and the cursor after itself.
  void lift(const Values& arguments) {
    for (std::uint8_t r = 0; r < kFrameRegister; ++r) {
      set(r, r >= 1 && r <= kArgumentCount ? arguments[r - 1] : f_.constant(0));
    }
    lift_from(source_.first_slot);
  }

  // The helper is given r10 because the frame is in use already, and any register may point into
  // it. So to the passes it has escaped.
  void lift_rest(std::size_t slot, std::span<const vm::Address> registers) {
    const unsigned pointers = unit_.checked() ? unit_.provenance().live[slot] : 0;
    for (std::uint8_t r = 0; r < kFrameRegister; ++r) {
      set(r, add({.op = Op::kCallHelper,
                  .inputs = {f_.constant(address_of(&registers[r])), get(kFrameRegister)},
                  .imm = imm_for(&kRestoreHelper),
                  .trusted = true,
                  .tracks = (pointers >> r & 1) != 0}));
    }
    lift_from(static_cast<std::int64_t>(slot));
  }

 private:
  void lift_from(std::int64_t slot) {
    starts_ = find_block_starts(unit_.program().code_of(source_));
    first_block_ = f_.blocks.size();
    f_.blocks.resize(first_block_ + starts_.size());
    if (caller_ != nullptr) after_ = f_.add_block();
    jump(block_at(slot));
    for (std::size_t i = 0; i < starts_.size(); ++i) lift_block(i);
    if (caller_ != nullptr) begin(after_);
  }

  void begin(BlockId block) {
    cursor_.block = block;
    f_.layout.push_back(block);
  }

  Value add(Node node) {
    node.site = cursor_.site;
    return f_.append(cursor_.block, std::move(node));
  }

  Value binary(Op op, std::uint8_t bits, Value a, Value b) {
    return add({.op = op, .bits = bits, .inputs = {a, b}});
  }

  Value low_bits_of(Value value, unsigned bits) {
    return binary(Op::kAnd, 64, value, f_.constant(low_bits(bits)));
  }

  Value get(std::uint8_t r) {
    if (r != kFrameRegister) {
      const std::uint32_t variable = first_variable_ + r;
      Cursor::Known& known = cursor_.known[variable];
      if (known.block != cursor_.block)
        known = {cursor_.block, add({.op = Op::kGet, .imm = variable})};
      return known.value;
    }
    const Value frame = f_.state(state::kFrame);
    if (depth_ == 0) return frame;
    Value& own = cursor_.frames.at(depth_);
    if (own == 0)
      own = f_.insert_last(0, {.op = Op::kInlinedFrame, .inputs = {frame}, .imm = depth_});
    return own;
  }

  void set(std::uint8_t r, Value value) {
    const std::uint32_t variable = first_variable_ + r;
    if (!cursor_.known[variable].is_changed) cursor_.changed.push_back(variable);
    cursor_.known[variable] = {cursor_.block, value, true};
    if (r == 2) callback_in_r2_.reset();
  }

  void end_block(Node terminator) {
    for (const std::uint32_t variable : cursor_.changed) {
      add({.op = Op::kSet, .inputs = {cursor_.known[variable].value}, .imm = variable});
      cursor_.known[variable].is_changed = false;
    }
    cursor_.changed.clear();
    add(std::move(terminator));
  }

  void jump(BlockId target) {
    end_block({.op = Op::kJump});
    f_.connect(cursor_.block, target);
  }

  void branch(Condition condition, std::uint8_t bits, Value a, Value b, BlockId taken,
              BlockId otherwise) {
    if (taken == otherwise) {
      jump(taken);
      return;
    }
    end_block({.op = Op::kBranch, .bits = bits, .inputs = {a, b}, .condition = condition});
    f_.connect(cursor_.block, taken);
    f_.connect(cursor_.block, otherwise);
  }

  // Goes on in a new block if the condition does not hold.
  void leave_if(Condition condition, Value a, std::uint64_t b, BlockId target) {
    const BlockId next = f_.add_block();
    branch(condition, 64, a, f_.constant(b), target, next);
    begin(next);
  }

  BlockId block_at(std::int64_t slot) const {
    return first_block_ +
           (std::ranges::lower_bound(starts_, slot - source_.first_slot) - starts_.begin());
  }

  void lift_block(std::size_t number) {
    const Code& code = unit_.program().code;
    const std::size_t end = source_.first_slot + (number + 1 < starts_.size() ? starts_[number + 1]
                                                                              : source_.slot_count);
    begin(first_block_ + number);
    callback_in_r2_.reset();
    for (std::size_t slot = source_.first_slot + starts_[number]; slot < end;
         slot += code[slot].slots()) {
      cursor_.site = unit_.bound().site_of(slot);
      ++f_.helper_allowance;
      cursor_.tracks = unit_.checked() && unit_.provenance().tracking[slot] > vm::Tracking::kClear;
      if (code[slot].is_jump() || code[slot].is_exit()) {
        lift_transfer(code[slot], slot);
        return;
      }
      lift_instruction(code[slot], slot);
    }
    jump(block_at(static_cast<std::int64_t>(end)));
  }

  Value operand(Instruction instruction) {
    return instruction.has_register_source() ? get(instruction.src) : f_.constant(instruction.imm);
  }

  void finish(Value result) {
    if (caller_ == nullptr) {
      end_block({.op = Op::kReturn, .inputs = {result}, .tracks = cursor_.tracks});
    } else {
      caller_->set(0, result);
      jump(after_);
    }
  }

  void lift_transfer(Instruction instruction, std::size_t slot) {
    if (instruction.is_exit()) {
      finish(get(0));
      return;
    }
    const BlockId target = block_at(instruction.target(slot));
    const BlockId next = block_at(static_cast<std::int64_t>(slot) + 1);
    if (instruction.is_goto()) {
      jump(target);
    } else if (instruction.jump_op() == JumpOp::kMayGoto) {
      branch(Condition::kLess, 64, add({.op = Op::kTakeRound}), f_.constant(0), target, next);
    } else {
      const Value a = get(instruction.dst);
      branch(condition_for(instruction.jump_op()),
             instruction.type() == InstructionClass::kJmp ? 64 : 32, a, operand(instruction),
             target, next);
    }
  }

  void lift_instruction(Instruction instruction, std::size_t slot) {
    if (const vm::FarFlags far = unit_.provenance().far_at(slot);
        far && !instruction.is_control()) {
      lift_far(instruction, far);
    } else if (instruction.is_alu()) {
      set(instruction.dst, lift_arithmetic(instruction));
    } else if (instruction.is_wide()) {
      lift_wide(instruction, slot);
    } else if (instruction.is_control() || instruction.is_packet_load()) {
      lift_call(instruction, slot);
      for (std::uint8_t r = 1; r <= kArgumentCount; ++r) set(r, f_.constant(0));
    } else if (instruction.mode() == MemoryMode::kAtomic) {
      lift_atomic(instruction);
    } else if (instruction.type() == InstructionClass::kLdx) {
      Node load = access(Op::kLoad, instruction, instruction.src, false);
      load.sign_extends = instruction.mode() == MemoryMode::kSignExtend;
      set(instruction.dst, add(std::move(load)));
    } else {
      Node store = access(Op::kStore, instruction, instruction.dst, true);
      const bool from_register = instruction.type() == InstructionClass::kStx;
      store.inputs.push_back(from_register ? get(instruction.src) : f_.constant(instruction.imm));
      add(std::move(store));
    }
  }

  void lift_far(Instruction instruction, vm::FarFlags flags) {
    const bool compares =
        instruction.is_atomic() && instruction.atomic_op() == AtomicOp::kCompareExchange;
    const Value zero = f_.constant(0);
    Node call = call_with_arguments(Op::kCallHelper, 0, imm_for(&unit_.bound().far_access()));
    for (const Value input :
         {get(vm::base_of(instruction)),
          instruction.is_load() || instruction.type() == InstructionClass::kSt
              ? zero
              : get(instruction.src),
          compares ? get(0) : zero, f_.constant(std::bit_cast<std::uint64_t>(instruction)),
          f_.constant(flags)})
      call.inputs.push_back(input);
    const Value result = add(std::move(call));
    if (const std::optional<std::uint8_t> target = vm::far_result_of(instruction))
      set(*target, result);
  }

  Value lift_arithmetic(Instruction instruction) {
    const std::uint8_t bits = instruction.type() == InstructionClass::kAlu64 ? 64 : 32;
    if (instruction.alu_op() == AluOp::kMov) {
      const Value source = operand(instruction);
      if (instruction.offset == 0) return bits == 64 ? source : low_bits_of(source, 32);
      return add(
          {.op = Op::kSignExtend, .bits = bits, .inputs = {source}, .imm = instruction.offset});
    }
    const Value target = get(instruction.dst);
    if (instruction.alu_op() == AluOp::kNeg)
      return binary(Op::kSubtract, bits, f_.constant(0), target);
    if (instruction.alu_op() != AluOp::kEnd) {
      return binary(op_for(instruction), bits, target, operand(instruction));
    }
    if (bits == 32 && !instruction.has_register_source())
      return low_bits_of(target, instruction.imm);
    return add({.op = Op::kSwapBytes, .inputs = {target}, .imm = instruction.imm});
  }

  void lift_wide(Instruction instruction, std::size_t slot) {
    const vm::BoundProgram& bound = unit_.bound();
    if (instruction.wide_kind() == WideKind::kMapValueByIndex &&
        &bound.map_at(slot) != bound.arena()) {
      const Value value = add(
          {.op = Op::kElement, .inputs = {f_.constant(0)}, .imm = imm_for(&bound.map_at(slot))});
      const std::uint64_t offset = wide_immediate(bound.program().code, slot) >> 32;
      set(instruction.dst, binary(Op::kAdd, 64, value, f_.constant(offset)));
      return;
    }
    set(instruction.dst, f_.constant(bound.wide_value_at(slot)));
    if (instruction.names_function() && instruction.dst == 2)
      callback_in_r2_ = bound.callee_at(slot);
  }

  // Adds the check, and returns the access for the caller to complete.
  Node access(Op op, Instruction instruction, std::uint8_t base, bool writes) {
    Node node{.op = Op::kCheck,
              .inputs = {get(base)},
              .imm = instruction.offset,
              .bytes = instruction.access_bytes(),
              .writes = writes};
    if (unit_.checked()) add(node);
    node.op = op;
    node.tracks = cursor_.tracks;
    return node;
  }

  void lift_atomic(Instruction instruction) {
    const AtomicOp op = instruction.atomic_op();
    const bool loads = op == AtomicOp::kLoadAcquire;
    const bool compares = op == AtomicOp::kCompareExchange;
    Node atomic =
        access(Op::kAtomic, instruction, loads ? instruction.src : instruction.dst, !loads);
    atomic.detail = static_cast<std::uint32_t>(op);
    atomic.inputs.push_back(loads ? f_.constant(0) : get(instruction.src));
    atomic.inputs.push_back(compares ? get(0) : f_.constant(0));
    const Value old = add(std::move(atomic));
    if (loads) set(instruction.dst, old);
    if (fetches(op)) set(compares ? 0 : instruction.src, old);
  }

  Node call_with_arguments(Op op, std::size_t count, std::int64_t imm) {
    Node call{.op = op, .imm = imm, .detail = depth_, .tracks = cursor_.tracks};
    for (std::size_t r = 1; r <= count; ++r) call.inputs.push_back(get(r));
    return call;
  }

  bool may_inline(std::size_t callee) {
    for (const FrameLifter* frame = this; frame != nullptr; frame = frame->caller_) {
      if (frame->index_ == callee) return false;
    }
    return depth_ < kDeepestInlining && unit_.take_for_inlining(callee);
  }

  void lift_call(Instruction instruction, std::size_t slot) {
    if (instruction.is_packet_load()) {
      lift_packet_load(instruction);
    } else if (instruction.opcode == kCallRegisterOpcode) {
      Node call = call_with_arguments(Op::kCallByNumber, kArgumentCount, 0);
      call.inputs.push_back(get(instruction.dst));
      set(0, add(std::move(call)));
    } else if (unit_.bound().calls_runtime_at(slot)) {
      lift_helper_call(unit_.bound().helper_at(slot, unit_.provenance().far_at(slot) != 0));
    } else if (const std::size_t callee = unit_.bound().callee_at(slot); may_inline(callee)) {
      FrameLifter(unit_, cursor_, callee, this).lift({get(1), get(2), get(3), get(4), get(5)});
    } else {
      set(0, add(call_with_arguments(Op::kCallFunction, kArgumentCount,
                                     static_cast<std::int64_t>(callee))));
    }
  }

  void lift_helper_call(const vm::Helper& helper) {
    if (helper.id == helper_id("loop") && callback_in_r2_ && may_inline(*callback_in_r2_)) {
      lift_loop(*callback_in_r2_);
      return;
    }
    Node call = call_with_arguments(Op::kCallHelper, helper.argument_count(), imm_for(&helper));
    call.trusted = !unit_.checked() && helper.bound == nullptr;
    const Value result = add(std::move(call));
    const bool is_tail_call = helper.id == helper_id("tail_call");
    if (is_tail_call) add({.op = Op::kEnter, .inputs = {result}});
    set(0, is_tail_call ? f_.constant(0) : result);
  }

  // bpf_loop(rounds, callback, data, flags), as a plain loop around the callback's body.
  void lift_loop(std::size_t callback) {
    const Value zero = f_.constant(0);
    const Value rounds = low_bits_of(get(1), 32);
    const Value data = get(3);
    const BlockId body = f_.add_block();
    const BlockId done = f_.add_block();
    set(kRoundVariable, f_.constant(-EINVAL));
    leave_if(Condition::kNotEqual, get(4), 0, done);
    set(kRoundVariable, f_.constant(-E2BIG));
    leave_if(Condition::kAbove, rounds, kMaxLoopRounds, done);
    set(kRoundVariable, zero);
    branch(Condition::kEqual, 64, rounds, zero, done, body);

    begin(body);
    const vm::Site site = cursor_.site;
    const Value round = get(kRoundVariable);
    FrameLifter(unit_, cursor_, callback, this).lift({round, data, zero, zero, zero});
    cursor_.site = site;
    const Value next = binary(Op::kAdd, 64, round, f_.constant(1));
    set(kRoundVariable, next);
    leave_if(Condition::kNotEqual, get(0), 0, done);
    branch(Condition::kBelow, 64, next, rounds, body, done);

    begin(done);
    set(0, get(kRoundVariable));
  }

  void lift_packet_load(Instruction instruction) {
    Value offset = f_.constant(instruction.imm);
    if (instruction.mode() == MemoryMode::kIndirect)
      offset = binary(Op::kAdd, 32, get(instruction.src), offset);
    const Value value =
        add({.op = Op::kLoadPacket, .inputs = {offset}, .bytes = instruction.access_bytes()});
    const BlockId found = f_.add_block();
    leave_if(Condition::kGreaterOrEqual, value, 0, found);
    cursor_.tracks = unit_.checked();  // The caller may expect a pointer.
    finish(f_.constant(0));
    begin(found);
    set(0, value);
  }

  Unit& unit_;
  Cursor& cursor_;
  Function& f_;
  std::size_t index_;
  const Subprogram& source_;
  FrameLifter* caller_;
  std::uint32_t depth_;
  std::uint32_t first_variable_;
  std::vector<std::uint32_t> starts_;
  BlockId first_block_ = 0;
  BlockId after_ = kNoBlock;
  std::optional<std::size_t> callback_in_r2_;
};

}  // namespace

Function lift(Unit& unit, std::size_t function) {
  const std::size_t index = function == kEntryPoint ? 0 : function;
  const Subprogram& source = unit.program().functions[index];
  Cursor cursor{.site = unit.bound().site_of(source.first_slot)};
  Function& f = cursor.function;
  f.is_entry_point = function == kEntryPoint;
  f.layout.push_back(f.add_block());

  Values arguments{};
  const unsigned pointers = unit.checked() ? unit.provenance().arguments[index] : 0;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    arguments[i] = function == kEntryPoint ? f.constant(0)
                                           : f.append(0, {.op = Op::kParameter,
                                                          .imm = static_cast<std::int64_t>(i),
                                                          .tracks = (pointers >> i & 1) != 0});
  }
  if (function == kEntryPoint) {
    arguments[0] = f.state(state::kContext);
    if (unit.program().kind.type == ProgramType::kUnspec)
      arguments[1] = f.state(state::kContextBytes);
  }
  FrameLifter(unit, cursor, index, nullptr).lift(arguments);
  return std::move(cursor.function);
}

Function lift_rest(Unit& unit, std::size_t slot, std::span<const vm::Address> registers) {
  Cursor cursor{.site = unit.bound().site_of(slot)};
  cursor.function.layout.push_back(cursor.function.add_block());
  FrameLifter(unit, cursor, unit.program().function_at(slot), nullptr).lift_rest(slot, registers);
  return std::move(cursor.function);
}

}  // namespace skep::jit
