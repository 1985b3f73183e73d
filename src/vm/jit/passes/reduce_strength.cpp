#include <bit>

#include "vm/jit/analysis/known_bits.h"
#include "vm/jit/passes/passes.h"
#include "vm/map_base.h"

namespace skep::jit {
namespace {

using Wide = __uint128_t;

// Granlund and Montgomery, "Division by invariant integers using multiplication". The divisor is
// not a power of two.
Value divide_by(BlockEditor& editor, Value dividend, std::uint64_t divisor, bool is_narrow) {
  if (is_narrow && divisor <= kLowHalf) {
    // With 64 bits of fraction, rounding the reciprocal up is exact for every 32-bit dividend.
    return editor.add_with_constant(Op::kMultiplyHigh, dividend, ~std::uint64_t{0} / divisor + 1);
  }
  const unsigned width = std::bit_width(divisor);
  const auto multiplier =
      static_cast<std::uint64_t>((((Wide{1} << width) - divisor) << 64) / divisor + 1);
  const Value high = editor.add_with_constant(Op::kMultiplyHigh, dividend, multiplier);
  const Value half =
      editor.add_with_constant(Op::kShiftRight, editor.add(Op::kSubtract, dividend, high), 1);
  return editor.add_with_constant(Op::kShiftRight, editor.add(Op::kAdd, half, high), width - 1);
}

Value expand_division(BlockEditor& editor, const Node& node, std::uint64_t divisor,
                      bool is_narrow) {
  const Value dividend = editor.add_with_constant(Op::kAnd, node.inputs[0], low_bits(node.bits));
  const Value quotient = divide_by(editor, dividend, divisor, is_narrow || node.bits == 32);
  if (node.is(Op::kDivide)) return quotient;
  const Value product = editor.add_with_constant(Op::kMultiply, quotient, divisor);
  return editor.add({.op = Op::kSubtract, .bits = node.bits, .inputs = {dividend, product}});
}

// Hashes multiply by 31 or 33, and wait for the result. A shift and a sum are sooner done.
Value expand_product(const Function& f, BlockEditor& editor, const Node& node) {
  const std::uint64_t factor =
      node.is(Op::kMultiply) ? f.constant_of(node.inputs[1]).value_or(0) : 0;
  const bool adds = std::has_single_bit(factor - 1);
  if (factor < 15 || factor > 1025 || (!adds && !std::has_single_bit(factor + 1))) return 0;
  const Value shifted = editor.add_with_constant(Op::kShiftLeft, node.inputs[0],
                                                 std::countr_zero(adds ? factor - 1 : factor + 1));
  return editor.add({.op = adds ? Op::kAdd : Op::kSubtract,
                     .bits = node.bits,
                     .inputs = {shifted, node.inputs[0]}});
}

Value expand_element(BlockEditor& editor, const Node& node) {
  const vm::Region& values = *node.object<const vm::MapBase>().values();
  const Value offset = editor.add_with_constant(Op::kMultiply, node.inputs[0], values.stride);
  return editor.add_with_constant(Op::kAdd, offset, values.begin);
}

}  // namespace

void reduce_strength(Function& function) {
  std::optional<KnownBits> known;
  std::vector<BlockId> blocks;
  function.for_each_node([&](Value, const Node& node) {
    if (!is_division(node.op) && !node.is(Op::kMultiply) && !node.is(Op::kElement)) return;
    if (!known && is_division(node.op) && node.bits == 64) known.emplace(function, Cfg(function));
    if (blocks.empty() || blocks.back() != node.block) blocks.push_back(node.block);
  });
  if (blocks.empty()) return;
  std::size_t divisions_left = 200 + function.size() / 8;  // Each makes up to eight nodes.
  for (const BlockId block : blocks) {
    BlockEditor editor(function, block);
    for (const Value value : editor.old_nodes()) {
      const Node& node = function[value];
      if (node.is(Op::kElement)) {
        function.replace(value, expand_element(editor, node));
      } else if (const Value product = expand_product(function, editor, node); product != 0) {
        function.replace(value, product);
      } else if (node.is(Op::kDivide) || node.is(Op::kModulo)) {
        const std::uint64_t divisor =
            function.constant_of(node.inputs[1]).value_or(0) & low_bits(node.bits);
        if (std::popcount(divisor) > 1 && divisions_left > 0) {
          --divisions_left;
          function.replace(value, expand_division(editor, node, divisor,
                                                  known && known->fits(node.inputs[0], 32)));
        }
      }

      editor.keep(value);
    }
  }

  dce(function);
}

}  // namespace skep::jit
