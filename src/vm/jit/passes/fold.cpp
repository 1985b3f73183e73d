// The constant folding and algebraic rules of gvn(). A rule may change its node in place, or name a
// value to stand for it.
//
// The rules keep one canonical form, which later passes match: a constant is the right operand, and
// an `and` with a constant is always 64 bits wide. A load from frozen read-only data is a constant.

#include <bit>
#include <cstring>
#include <utility>

#include "isa/arithmetic.h"
#include "vm/jit/passes/gvn.h"
#include "vm/map_base.h"

namespace skep::jit {
namespace {

// How far to look into a chain of `or`s.
constexpr int kMostFields = 10;

template <typename T>
T evaluate(Op op, T a, T b) {
  switch (op) {
    case Op::kAdd: return a + b;
    case Op::kSubtract: return a - b;
    case Op::kMultiply: return a * b;
    case Op::kMultiplyHigh: return static_cast<__uint128_t>(a) * b >> 64;
    case Op::kDivide: return divide(a, b);
    case Op::kModulo: return modulo(a, b);
    case Op::kSignedDivide: return divide_signed(a, b);
    case Op::kSignedModulo: return modulo_signed(a, b);
    case Op::kAnd: return a & b;
    case Op::kOr: return a | b;
    case Op::kXor: return a ^ b;
    case Op::kShiftLeft: return a << shift_count(b);
    case Op::kShiftRight: return a >> shift_count(b);
    case Op::kShiftSigned: return as_signed(a) >> shift_count(b);
    default: return std::rotl(a, shift_count(b));
  }
}

}  // namespace

Value Gvn::strip(Value value, unsigned bits) const {
  while (true) {
    const Node& node = f_[value];
    const std::optional<std::uint64_t> mask = constant_operand(value, Op::kAnd, bits);
    const bool keeps_low_bits =
        mask ? (~*mask & low_bits(bits)) == 0
             : node.is(Op::kSignExtend) && node.imm >= bits && node.bits >= bits;
    if (!keeps_low_bits) return value;
    value = node.inputs[0];
  }
}

Value Gvn::fold(Node& node) {
  if (is_binary(node.op)) return fold_binary(node);
  if (has_address(node.op)) return fold_access(node);
  if (node.is(Op::kSignExtend) || node.is(Op::kSwapBytes)) return fold_unary(node);
  if (!node.is(Op::kSelect)) return 0;
  const std::optional<bool> outcome = fold_comparison(node);
  return outcome ? node.inputs[*outcome ? 2 : 3] : 0;
}

Value Gvn::fold_binary(Node& node) {
  Value& a = node.inputs[0];
  Value& b = node.inputs[1];
  a = strip(a, node.bits);
  b = strip(b, is_shift(node.op) ? std::countr_zero(node.bits) : node.bits);
  if (info(node.op).commutes && f_.constant_of(a)) std::swap(a, b);
  const std::optional<std::uint64_t> right = f_.constant_of(b);
  if (!right) return fold_two_values(node);
  if (const std::optional<std::uint64_t> left = f_.constant_of(a)) {
    return f_.constant(node.bits == 64 ? evaluate(node.op, *left, *right)
                                       : evaluate<std::uint32_t>(node.op, *left, *right));
  }
  const std::uint64_t number =
      is_shift(node.op) ? *right % node.bits : *right & low_bits(node.bits);
  if (number != *right) b = f_.constant(number);
  return fold_with_constant(node, number);
}

Value Gvn::fold_with_constant(Node& node, std::uint64_t b) {
  const Value a = node.inputs[0];
  const unsigned bits = node.bits;
  if (node.is(Op::kAnd)) return fold_and(node, b);
  if (b == 0) {
    const bool gives_zero = node.is(Op::kMultiply) || node.is(Op::kMultiplyHigh) ||
                            node.is(Op::kDivide) || node.is(Op::kSignedDivide);
    return gives_zero ? f_.constant(0) : truncated(a, bits);
  }
  if (is_shift(node.op)) return fold_shift(node, b);
  if (node.is(Op::kSubtract)) return make_with(Op::kAdd, bits, a, -b);
  if (std::has_single_bit(b)) {
    if (node.is(Op::kMultiply)) return make_with(Op::kShiftLeft, bits, a, std::countr_zero(b));
    if (node.is(Op::kDivide)) return make_with(Op::kShiftRight, bits, a, std::countr_zero(b));
    if (node.is(Op::kModulo)) return make_with(Op::kAnd, bits, a, b - 1);
  }
  const std::optional<std::uint64_t> inner = constant_operand(a, node.op, bits);
  if (inner && info(node.op).commutes && !node.is(Op::kMultiplyHigh)) {
    return make_with(node.op, bits, first_operand(a), evaluate(node.op, *inner, b));
  }
  return 0;
}

Value Gvn::fold_and(Node& node, std::uint64_t mask) {
  node.bits = 64;
  const Value a = node.inputs[0];
  if ((known_.possible(a) & mask) == 0) return f_.constant(0);
  if ((known_.possible(a) & ~mask) == 0) return a;
  if (const std::optional<std::uint64_t> inner = constant_operand(a, Op::kAnd, 64)) {
    return make_with(Op::kAnd, 64, first_operand(a), *inner & mask);
  }
  // One field, out of several that were put together.
  if (const Node& both = f_[a]; both.is(Op::kOr) && depth_ < kMostFields) {
    for (const std::size_t side : {0, 1}) {
      if ((known_.possible(both.inputs[side]) & mask) != 0) continue;
      return make_with(Op::kAnd, 64, both.inputs[1 - side], mask & low_bits(both.bits));
    }
  }
  return 0;
}

Value Gvn::fold_shift(Node& node, unsigned count) {
  const Value a = node.inputs[0];
  const unsigned bits = node.bits;
  if (node.is(Op::kRotateLeft)) return 0;
  if (node.is(Op::kShiftLeft)) {
    node.inputs[0] = strip(a, bits - count);
    return 0;
  }
  // Up and down again is how older instruction sets extend a value.
  if (constant_operand(a, Op::kShiftLeft, bits) == count) {
    const unsigned kept = bits - count;
    if (node.is(Op::kShiftRight)) return truncated(first_operand(a), kept);
    if (kept == 8 || kept == 16 || kept == 32) {
      return place(f_.add(
          {.op = Op::kSignExtend, .bits = node.bits, .inputs = {first_operand(a)}, .imm = kept}));
    }
  }
  if (!node.is(Op::kShiftRight)) return 0;
  if ((known_.possible(a) & low_bits(bits)) >> count == 0) return f_.constant(0);
  if (const Node& both = f_[a]; both.is(Op::kOr) && both.bits == bits && depth_ < kMostFields) {
    for (const std::size_t side : {0, 1}) {
      if (known_.possible(both.inputs[side]) >> count != 0) continue;
      return make_with(Op::kShiftRight, bits, both.inputs[1 - side], count);
    }
  }
  return 0;
}

Value Gvn::fold_two_values(const Node& node) {
  const unsigned bits = node.bits;
  if (node.inputs[0] == node.inputs[1]) {
    if (node.is(Op::kSubtract) || node.is(Op::kXor)) return f_.constant(0);
    if (node.is(Op::kAnd) || node.is(Op::kOr)) return truncated(node.inputs[0], bits);
  }
  if (!node.is(Op::kAdd) && !node.is(Op::kOr) && !node.is(Op::kXor)) return 0;
  for (const std::size_t side : {0, 1}) {
    const Value a = node.inputs[side];
    const Value b = node.inputs[1 - side];
    const std::optional<std::uint64_t> up = constant_operand(a, Op::kShiftLeft, bits);
    const std::optional<std::uint64_t> down = constant_operand(b, Op::kShiftRight, bits);
    if (up && down && *up + *down == bits && f_[b].bits == bits &&
        strip(first_operand(a), *down) == strip(first_operand(b), *down)) {
      return make_with(Op::kRotateLeft, bits, first_operand(b), *up);
    }
    // Constants move outwards, where addresses take them in and a packet's tests line up.
    // Those of stack pointers stay, since they say which frame is meant.
    const auto [root, offset] = f_.displaced(a);
    if (root != a && node.is(Op::kAdd) && bits == 64 && !f_.frame_depth(root)) {
      return make_with(Op::kAdd, 64, make(Op::kAdd, 64, root, b), offset);
    }
  }
  return 0;
}

Value Gvn::fold_unary(Node& node) {
  const auto from_bits = static_cast<unsigned>(node.imm);
  const Value whole = node.inputs[0];
  const Value a = node.inputs[0] = strip(whole, from_bits);
  const std::optional<std::uint64_t> number = f_.constant_of(a);
  if (node.is(Op::kSignExtend)) {
    if (number) return f_.constant(sign_extend(*number, from_bits) & low_bits(node.bits));
    return known_.fits(whole, from_bits - 1) ? whole : 0;
  }
  if (number) return f_.constant(swap_bytes(*number, from_bits));
  const bool swaps_back = f_[a].is(Op::kSwapBytes) && f_[a].imm == node.imm;
  return swaps_back ? truncated(first_operand(a), from_bits) : 0;
}

Value Gvn::fold_access(Node& node) {
  constexpr std::int64_t kReach = 1 << 29;
  if (const auto [root, offset] = f_.displaced(node.inputs[0]);
      std::abs(node.imm + offset) < kReach) {
    node.inputs[0] = root;
    node.imm += offset;
  }
  if (node.is(Op::kStore)) node.inputs[1] = strip(node.inputs[1], node.bytes * 8);

  // Frozen read-only data is as good as a constant.
  const Node& base = f_[node.inputs[0]];
  if (!node.is(Op::kLoad) || !base.is(Op::kElement)) return 0;
  const auto& map = base.object<const vm::MapBase>();
  const vm::Region& values = *map.values();
  const std::uint64_t index = f_.constant_of(base.inputs[0]).value_or(values.count);
  if (!map.is_constant() || index >= values.count || node.imm < 0 ||
      static_cast<std::uint64_t>(node.imm) + node.bytes > values.piece_bytes) {
    return 0;
  }
  std::uint64_t number = 0;
  std::memcpy(&number, pointer_to(values.begin + index * values.stride + node.imm), node.bytes);
  return f_.constant(node.sign_extends ? sign_extend(number, node.bytes * 8) : number);
}

std::optional<bool> Gvn::fold_comparison(Node& node) {
  Value& a = node.inputs[0];
  Value& b = node.inputs[1];
  if (f_.constant_of(a)) {
    std::swap(a, b);
    node.condition = mirrored(node.condition);
  }
  const std::optional<std::uint64_t> right = f_.constant_of(b);
  if (const std::optional<std::uint64_t> left = f_.constant_of(a); left && right) {
    return holds(node.condition, node.bits, *left, *right);
  }
  if (a == b && !tests_bits(node.condition)) return holds(node.condition, node.bits, 0, 0);
  if (!right) return std::nullopt;
  const std::uint64_t number = *right & low_bits(node.bits);
  if (number != *right) b = f_.constant(number);
  if (!is_equality(node.condition)) return std::nullopt;

  const Node& left = f_[a];
  const bool asks_equal = node.condition == Condition::kEqual;
  if ((number & ~known_.possible(a)) != 0) return !asks_equal;
  // Testing an array lookup for null is testing its index.
  if (left.is(Op::kSelect) && number == 0 && node.bits == 64 &&
      f_[left.inputs[2]].is(Op::kElement) && f_.constant_of(left.inputs[3]) == 0) {
    node.condition = asks_equal ? negated(left.condition) : left.condition;
    node.bits = left.bits;
    b = left.inputs[1];
    a = left.inputs[0];
  } else if (left.is(Op::kSwapBytes) && left.imm <= 32 && known_.fits(left.inputs[0], left.imm)) {
    b = f_.constant(swap_bytes(number, left.imm));
    a = left.inputs[0];
    node.bits = 32;
  }
  return std::nullopt;
}

}  // namespace skep::jit
