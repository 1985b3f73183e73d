#pragma once

#include <optional>
#include <vector>

#include "vm/jit/analysis/cfg.h"
#include "vm/jit/analysis/known_bits.h"
#include "vm/jit/ir/function.h"

namespace skep::jit {

// One sweep of gvn(). The sweep is in gvn.cpp, and the rules in fold.cpp.
class Gvn {
 public:
  explicit Gvn(Function& function);

  void run();

 private:
  void visit(BlockId block);
  bool is_taken(BlockId from, BlockId to) const;
  // The one input that can still come, or 0.
  Value fold_phi(const Node& phi);

  // Simplifies a node, and returns it, now in the current block, or what stands for it.
  Value place(Value value);
  Value make(Op op, unsigned bits, Value a, Value b);
  Value make_with(Op op, unsigned bits, Value a, std::uint64_t b) {
    return make(op, bits, a, f_.constant(b));
  }
  Value truncated(Value value, unsigned bits) {
    return make_with(Op::kAnd, 64, value, low_bits(bits));
  }

  // Each may change the node, and returns a value to replace it with, or 0.
  Value fold(Node& node);
  Value fold_binary(Node& node);
  Value fold_with_constant(Node& node, std::uint64_t b);
  Value fold_and(Node& node, std::uint64_t mask);
  Value fold_shift(Node& node, unsigned count);
  Value fold_two_values(const Node& node);
  Value fold_unary(Node& node);
  Value fold_access(Node& node);
  std::optional<bool> fold_comparison(Node& node);

  // A value whose low bits are the same, without operations that change only the others.
  Value strip(Value value, unsigned bits) const;

  // The constant operand of a value made by `op`, in at least so many bits.
  [[gnu::always_inline]] std::optional<std::uint64_t> constant_operand(Value value, Op op,
                                                                       unsigned bits) const {
    const Node& node = f_[value];
    return node.is(op) && node.bits >= bits ? f_.constant_of(node.inputs[1]) : std::nullopt;
  }
  Value first_operand(Value value) const { return f_[value].inputs[0]; }

  Function& f_;
  Cfg cfg_;
  KnownBits known_;
  ValueTable computed_;
  std::vector<bool> is_reached_;  // By block.
  int depth_ = 0;                 // Of rules that make nodes, which are folded in turn.
  BlockId block_ = 0;
  vm::Site site_ = 0;
};

}  // namespace skep::jit
