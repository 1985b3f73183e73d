// Before -mcpu=v3 all arithmetic is 64 bits wide, and 32-bit values are cleared after the fact.
// Narrowing it makes that clearing needless, and lets a 32-bit rotation be recognised.

#include "vm/jit/analysis/known_bits.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

// Whether the low half of the result depends on the low halves of the inputs alone.
bool works_in_low_half(const Function& f, const Node& node) {
  switch (node.op) {
    case Op::kAdd:
    case Op::kSubtract:
    case Op::kMultiply:
    case Op::kAnd:
    case Op::kOr:
    case Op::kXor: return true;
    case Op::kShiftLeft: return f.constant_of(node.inputs[1]).value_or(32) < 32;
    default: return false;
  }
}

// Of any other node but a phi.
bool reads_high_half(const Node& node, std::size_t input) {
  if (node.is(Op::kStore) && input == 1) return node.bytes == 8;
  if (node.is(Op::kSignExtend) || node.is(Op::kSwapBytes)) return node.imm == 64;
  return node.bits == 64 || (node.is(Op::kSelect) && input >= 2);
}

std::vector<std::uint8_t> find_high_halves_needed(const Function& f) {
  std::vector<std::uint8_t> needed(f.size());
  std::vector<Value> pending;
  const auto need = [&](Value value) {
    if (std::exchange(needed[value], 1) == 0) pending.push_back(value);
  };
  f.for_each_node([&](Value, const Node& node) {
    if (node.is(Op::kPhi) || works_in_low_half(f, node)) return;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (reads_high_half(node, i)) need(node.inputs[i]);
    }
  });
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    const Node& node = f[value];
    const bool clears =
        node.is(Op::kAnd) && f.constant_of(node.inputs[1]).value_or(~0ULL) <= kLowHalf;
    if (node.bits == 64 && !clears && (node.is(Op::kPhi) || works_in_low_half(f, node))) {
      std::ranges::for_each(node.inputs, need);
    }
  }
  return needed;
}

}  // namespace

void narrow(Function& function) {
  // Shifts first: they are judged by what their inputs are now, and then need less of them.
  std::optional<KnownBits> known;
  function.for_each_node([&](Value, Node& node) {
    if (!node.is(Op::kShiftRight) || node.bits == 32 ||
        function.constant_of(node.inputs[1]).value_or(32) >= 32)
      return;
    if (!known) known.emplace(function, Cfg(function));
    if (known->fits(node.inputs[0], 32)) node.bits = 32;
  });
  const std::vector<std::uint8_t> needed = find_high_halves_needed(function);
  function.for_each_node([&](Value value, Node& node) {
    if (needed[value] == 0 && works_in_low_half(function, node)) node.bits = 32;
  });
  gvn(function);
}

}  // namespace skep::jit
