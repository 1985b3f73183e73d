// ALU instructions on registers. values/ has the arithmetic of scalars; this adds pointers and ids.
//
// A pointer's offset has a constant part and a variable part, which is a scalar. Adding to a
// pointer checks only that the offset stays within 2^29 of zero, and leaves the real bounds to the
// access. A variable makes a packet pointer a new one, with a new id and no range, since no earlier
// comparison with the packet's end speaks of it.
//
// The newest kernels keep no constant part beside a variable one, but one scalar for both.
//
// A move links a scalar to its copy by an id. Any other operation breaks the link, except that
// newer kernels let one constant be added or subtracted.

#include <utility>

#include "verifier/describe.h"
#include "verifier/walk/steps.h"

namespace skep::verifier {
namespace {

constexpr std::int64_t kFarthestOffset = 1 << 29;

bool is_wide(Instruction instruction) { return instruction.type() == InstructionClass::kAlu64; }

void cast_arena(Path& path, Instruction instruction) {
  if (std::ranges::none_of(path.subject.maps,
                           [](const KnownMap& map) { return map.spec.type == MapType::kArena; }))
    reject(
        invalid("addr_space_cast insn can only be used in a program that has an associated arena"),
        "this casts an arena pointer, but the program uses no arena");
  path.read(instruction.src);
  path.write(instruction.dst,
             instruction.imm == 1 ? Register{.kind = Kind::kPtrToArena} : path.make_scalar());
}

void move(Path& path, Instruction instruction) {
  if (!instruction.has_register_source()) {
    path.write(
        instruction.dst,
        path.make_constant(is_wide(instruction) ? std::int64_t{instruction.imm}
                                                : static_cast<std::uint32_t>(instruction.imm)));
    return;
  }
  if (instruction.offset == 1) {
    cast_arena(path, instruction);
    return;
  }
  Register& source = path.read(instruction.src);
  const unsigned kept_bits =
      instruction.offset != 0 ? instruction.offset - 1 : (is_wide(instruction) ? 64 : 32);
  if (kept_bits == 64) {
    path.link_copies(source);
    path.write(instruction.dst, source);
    return;
  }
  const bool is_unchanged =
      source.is_scalar() && source.value.width() <= kept_bits && path.has(Feature::kMov32ScalarIds);
  if (is_unchanged) path.link_copies(source);
  Register copy = source.is_scalar() ? source : path.make_scalar();
  if (!is_unchanged) copy.id = copy.offset = 0;
  if (instruction.offset != 0 && source.is_scalar())
    path.math.extend_sign(copy.value, instruction.offset / 8);
  if (!is_wide(instruction)) path.math.zero_extend(copy.value);
  path.write(instruction.dst, copy);
}

Diagnostic diagnose_far_offset(const Register& offset, const Register& pointer) {
  const std::int64_t least = offset.value.least();
  if (offset.is_pointer() && offset.offset != 0)
    return invalid("{} pointer offset {} is not allowed", log_type(pointer), offset.offset);
  if (offset.value.is_constant())
    return invalid("math between {} pointer and {} is not allowed", log_type(pointer), least);
  if (least == INT64_MIN)
    return invalid("math between {} pointer and register with unbounded min value is not allowed",
                   log_type(pointer));
  return invalid("value {} makes {} pointer be out of bounds", least, log_type(pointer));
}

void check_offset(std::uint8_t r, const Register& offset, const Register& pointer) {
  const auto is_far = [](std::int64_t value) {
    return value >= kFarthestOffset || value <= -kFarthestOffset;
  };
  if (is_far(offset.value.least()) || (offset.is_pointer() && is_far(offset.offset))) {
    blame(diagnose_far_offset(offset, pointer), r, advice::kBound,
          "the offset that is added to {} may be {}", name_kind(pointer),
          offset.value.least() == INT64_MIN ? "any negative number" : "too far from zero");
  }
}

void check_movable(const Path& path, std::uint8_t r, const Register& pointer,
                   const Register& offset) {
  if (pointer.has(flag::kMaybeNull))
    blame(denied("R{} pointer arithmetic on {} prohibited, null-check it first",
                 +path.instruction().dst, log_type(pointer)),
          r, advice::kTestForNull, "this does arithmetic on a pointer that may be null");
  const bool is_fixed = pointer.is_socket() || pointer.is(Kind::kPtrToPacketEnd) ||
                        pointer.is(Kind::kPtrToFunc) ||
                        (pointer.is(Kind::kConstPtrToMap) && !offset.is_null()) ||
                        (pointer.is(Kind::kPtrToFlowKeys) && !offset.value.is_constant() &&
                         path.has(Feature::kFlowKeysFixedOffset));
  if (is_fixed)
    blame(denied("R{} pointer arithmetic on {} prohibited", +path.instruction().dst,
                 log_type(pointer)),
          r, advice::kNone, "no arithmetic is allowed on {}", name_kind(pointer));
}

void add_to_pointer(Path& path, Register& pointer, const Register& offset, bool subtracts) {
  const bool is_known = offset.value.is_constant();
  const bool has_one_part = path.has(Feature::kPtrOffsetInVarOff);
  if (pointer.is_in_packet()) {
    if (!is_known) pointer.id = path.make_id();
    if (is_known ? pointer.range < 0 && has_one_part : !subtracts || offset.value.least() < 0)
      pointer.range = 0;
  }
  if (is_known && (!has_one_part || pointer.has_fixed_offset())) {
    pointer.offset += static_cast<std::int32_t>(offset.value.least() * (subtracts ? -1 : 1));
    return;
  }
  if (has_one_part && pointer.has_fixed_offset()) {
    pointer.value = Scalar::exactly(pointer.fixed_offset());
    pointer.offset = 0;
  }
  pointer.value = path.math.add_views(pointer.value, offset.value, subtracts);
  pointer.value.low = {};
  if (!is_known) pointer.origin = offset.origin;
  const bool keeps_bounds = pointer.is_in_packet() && (is_known || pointer.range > 0) &&
                            path.has(Feature::kPacketTnumDrift);
  if (!keeps_bounds) path.math.sync_bounds(pointer.value);
}

// `pointer_is_target` tells "pointer += scalar" from "scalar += pointer".
void move_pointer(Path& path, Instruction instruction, Register pointer, const Register& offset,
                  bool pointer_is_target) {
  const AluOp op = instruction.alu_op();
  const std::uint8_t pointer_register = pointer_is_target ? instruction.dst : instruction.src;
  if (offset.value.whole.is_empty() ||
      (offset.value.is_constant() && offset.value.least() != offset.value.greatest())) {
    path.write(instruction.dst, path.make_scalar());
    return;
  }
  if (!is_wide(instruction)) {
    if (op != AluOp::kSub)
      blame(denied("R{} 32-bit pointer arithmetic prohibited", +path.instruction().dst),
            pointer_register, "cast the pointer to long, not to int",
            "this does 32-bit arithmetic on a pointer");
    path.write(instruction.dst, path.make_scalar());
    return;
  }
  check_movable(path, pointer_register, pointer, offset);
  // Loads through it are guarded, so its offset is not tracked.
  if (pointer.is(Kind::kPtrToMem) && pointer.has(flag::kUntrusted)) {
    path.write(instruction.dst, pointer);
    return;
  }
  check_offset(
      pointer_is_target && instruction.has_register_source() ? instruction.src : instruction.dst,
      offset, pointer);
  if (op != AluOp::kAdd && op != AluOp::kSub)
    blame(denied("R{} pointer arithmetic with this operator prohibited", +path.instruction().dst),
          pointer_register, advice::kNone, "a pointer can only be added to or subtracted from");
  if (op == AluOp::kSub && !pointer_is_target)
    blame(denied("R{} tried to subtract pointer from scalar", +path.instruction().dst),
          pointer_register, advice::kNone, "this subtracts a pointer from a number");
  if (op == AluOp::kSub && pointer.is(Kind::kPtrToStack))
    blame(denied("R{} subtraction from stack pointer prohibited", +path.instruction().dst),
          pointer_register, "add a negative number instead",
          "this subtracts from a pointer to the stack");

  add_to_pointer(path, pointer, offset, op == AluOp::kSub);
  check_offset(instruction.dst, path.write(instruction.dst, pointer), pointer);
}

// A mask that is all ones or all zeroes is how compilers select without a branch.
void fork_on_mask(Path& path, Instruction instruction, Register& target) {
  const bool is_whole = target.value.whole.sign == Interval<std::int64_t>{-1, 0};
  if (!is_whole && target.value.low.sign != Interval<std::int32_t>{-1, 0}) return;
  const auto settle = [&](Register& mask, std::uint64_t bits) {
    const Scalar known = Scalar::exactly(bits);
    if (is_whole) mask.id = mask.offset = 0;
    mask.value = is_whole ? known
                          : Scalar{mask.value.var_off.with_low_half(known.var_off),
                                   mask.value.whole, known.low};
  };
  settle(path.fork(path.slot).top().registers[instruction.dst], 0);
  settle(target, ~0ULL);
}

// The constant by which an instruction moves a scalar away from its copies, if a kernel notes that.
std::optional<std::int32_t> find_delta(const Path& path, Instruction instruction,
                                       const Scalar& target, const Scalar& operand) {
  const AluOp op = instruction.alu_op();
  if (!path.has(Feature::kAddConstIds) || (op != AluOp::kAdd && op != AluOp::kSub))
    return std::nullopt;
  const Tnum bits = is_wide(instruction) ? operand.var_off : operand.var_off.low_half();
  const std::int64_t amount = sign_extend(bits.value, is_wide(instruction) ? 64 : 32);
  if (!bits.is_constant() || !std::in_range<std::int32_t>(amount)) return std::nullopt;
  const std::int64_t delta = op == AluOp::kAdd ? amount : -amount;
  const bool is_noted = path.has(Feature::kAnyConstIds)
                            ? delta <= INT32_MAX && (is_wide(instruction) || target.width() <= 32)
                            : is_wide(instruction) && op == AluOp::kAdd && delta >= 0;
  return is_noted ? std::optional<std::int32_t>(delta) : std::nullopt;
}

void combine_scalars(Path& path, Instruction instruction, const Register& operand) {
  Register& target = path.at(instruction.dst);
  const AluOp op = instruction.alu_op();
  if ((op == AluOp::kAnd || op == AluOp::kOr) && operand.value.is_constant() &&
      path.has(Feature::kScalarForking))
    fork_on_mask(path, instruction, target);
  const std::optional<Scalar> result = path.math.apply(instruction, target.value, operand.value);
  Register changed = result ? target : path.make_scalar();
  if (result) changed.value = *result;
  if (target.value.is_constant() && !operand.value.is_constant()) changed.origin = operand.origin;
  // A kernel that overlooks that both are one register takes the result for the operand.
  const bool is_self = instruction.has_register_source() && instruction.src == instruction.dst;
  const bool may_link = changed.id != 0 && !(is_self && path.has(Feature::kSelfAddUnlinks));
  std::optional<std::int32_t> delta = may_link ? find_delta(path, instruction, target.value,
                                                            is_self ? changed.value : operand.value)
                                               : std::nullopt;
  if (delta || path.has(Feature::kUnlinkingDropsDelta)) changed.offset = 0;
  if ((changed.id & kAddConst) != 0) delta.reset();
  changed.id = delta ? changed.id | (is_wide(instruction) ? kAddConst64 : kAddConst32) : 0;
  changed.offset = delta.value_or(changed.offset);
  path.write(instruction.dst, changed);
}

// Arithmetic on an arena pointer is rewritten to 32 bits, so every path must bring one, or none.
void check_same_width(Path& path, bool is_in_arena) {
  const Kind kind = is_in_arena ? Kind::kPtrToArena : Kind::kScalar;
  Kind& first = path.usages[path.slot].kind;
  if (std::exchange(first, kind) == (is_in_arena ? Kind::kScalar : Kind::kPtrToArena))
    reject("this arithmetic is reached with an arena pointer on one path, and without on another");
}

void check_immediate(Instruction instruction) {
  const AluOp op = instruction.alu_op();
  if ((op == AluOp::kDiv || op == AluOp::kMod) && instruction.imm == 0)
    reject(invalid("div by zero"), "this divides by the constant zero");
  const bool shifts = op == AluOp::kLsh || op == AluOp::kRsh || op == AluOp::kArsh;
  if (shifts && (instruction.imm < 0 || instruction.imm >= (is_wide(instruction) ? 64 : 32)))
    reject(invalid("invalid shift {}", instruction.imm), "this shifts by {} bits", instruction.imm);
}

}  // namespace

void step_arithmetic(Path& path, Instruction instruction) {
  const AluOp op = instruction.alu_op();
  if (op == AluOp::kMov) {
    move(path, instruction);
    return;
  }
  const bool has_source = instruction.has_register_source() && op != AluOp::kEnd;
  const Register operand =
      has_source ? path.read(instruction.src) : path.make_constant(std::int64_t{instruction.imm});
  const Register& target = path.read(instruction.dst);
  if (!has_source) check_immediate(instruction);

  const bool is_in_arena = target.is(Kind::kPtrToArena) ||
                           (operand.is(Kind::kPtrToArena) && path.has(Feature::kArenaOperands));
  if (path.has(Feature::kUnmixedArenaArithmetic) && is_wide(instruction) && op != AluOp::kNeg &&
      op != AluOp::kEnd)
    check_same_width(path, is_in_arena);
  if (is_in_arena) {
    path.write(instruction.dst, {.kind = Kind::kPtrToArena});
  } else if (target.is_pointer() && (op == AluOp::kNeg || op == AluOp::kEnd ||
                                     (operand.is_pointer() && op == AluOp::kSub))) {
    path.write(instruction.dst, path.make_scalar());
  } else if (target.is_pointer() && operand.is_pointer()) {
    blame(denied("R{} pointer += pointer prohibited", +instruction.dst), instruction.dst,
          advice::kNone, "two pointers can only be subtracted");
  } else if (target.is_pointer()) {
    if (has_source) path.mark_precise(instruction.src);
    move_pointer(path, instruction, target, operand, true);
  } else if (operand.is_pointer()) {
    path.mark_precise(instruction.dst);
    move_pointer(path, instruction, operand, Register(target), false);
  } else {
    if (has_source && target.precise && path.has(Feature::kAluPrecision))
      path.mark_precise(instruction.src);
    combine_scalars(path, instruction, operand);
  }
}

}  // namespace skep::verifier
