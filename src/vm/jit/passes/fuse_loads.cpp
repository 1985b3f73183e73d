#include <algorithm>

#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

// Whether a node can take a load, as this input, straight from memory.
bool can_take(const Function& f, const Node& user, std::size_t input, const Node& load) {
  if (load.sign_extends) return false;
  if (user.is(Op::kBranch) && input == 0 && !is_signed(user.condition) &&
      load.bytes * 8 <= user.bits) {
    if (f.constant_of(user.inputs[1]).value_or(~0ULL) <= low_bits(std::min(load.bytes * 8, 31U)))
      return true;
  }
  if (load.bytes * 8 != user.bits) return false;
  if (user.is(Op::kBranch)) return true;
  const bool is_simple = is_binary(user.op) && !is_shift(user.op) && !is_division(user.op) &&
                         !user.is(Op::kMultiplyHigh);
  return is_simple && !f.constant_of(user.inputs[1]) && (input == 1 || info(user.op).commutes);
}

}  // namespace

void fuse_loads(Function& function, const Unit& unit) {
  if (!unit.processor().takes_operands_from_memory) return;
  const std::vector<std::uint32_t> uses = function.count_uses();
  // By load: how many nodes that might write to memory had gone before it.
  std::vector<std::uint32_t> epochs(function.size());
  std::uint32_t epoch = 0;
  for (const BlockId block : function.layout) {
    ++epoch;
    for (const Value value : function.blocks[block].nodes) {
      Node& node = function[value];
      for (std::size_t i = node.inputs.size(); i-- > 0 && !node.is(Op::kPhi);) {
        const Value input = node.inputs[i];
        if (epochs[input] != epoch || uses[input] != 1 ||
            !can_take(function, node, i, function[input]))
          continue;
        function[input].fused = true;
        if (i == 0 && !node.is(Op::kBranch)) std::swap(node.inputs[0], node.inputs[1]);
        break;
      }
      if (node.is(Op::kLoad)) epochs[value] = epoch;
      if (info(node.op).effect >= Effect::kVisible && !node.is(Op::kCheck)) ++epoch;
    }
    function.blocks[block].nodes.erase_if([&](Value value) { return function[value].fused; });
  }
}

}  // namespace skep::jit
