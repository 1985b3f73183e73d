#pragma once

#include <cstdint>
#include <vector>

#include "vm/jit/analysis/cfg.h"

namespace skep::jit {

// Which bits of each value can ever be set. This is half of the verifier's tnum: it knows the bits
// that are always 0, and not those that are always 1.
class KnownBits {
 public:
  KnownBits(const Function& function, const Cfg& cfg);

  // Knows nothing yet. It is for a pass that goes through the blocks in the tree's order and
  // changes them, which calls enter() for each, and then update() for its nodes.
  explicit KnownBits(const Function& function);
  void enter(const Cfg& cfg, BlockId block) {
    if (cfg.is_header(block) && cfg.tree_rank(block) >= settled_blocks_) settle(cfg, block);
  }

  [[gnu::always_inline]] std::uint64_t possible(Value value) const {
    const Node& node = function_[value];
    if (node.is(Op::kConstant)) return node.imm;
    return value < possible_.size() ? possible_[value] : ~std::uint64_t{0};
  }
  bool fits(Value value, unsigned bits) const { return (possible(value) & ~low_bits(bits)) == 0; }

  // Looks again at a node, which must not be a header's phi. It may have been replaced.
  void update(Value value);

 private:
  struct Unsettled {
    Value value;
    bool is_carried;  // It is a header's phi.
  };

  void settle(const Cfg& cfg, BlockId header);
  std::uint64_t derive(const Node& node) const;
  std::uint64_t derive_binary(const Node& node) const;

  const Function& function_;
  std::vector<std::uint64_t> possible_;
  std::uint32_t settled_blocks_ = 0;
  std::vector<Unsettled> unsettled_;
  std::vector<std::uint8_t> may_grow_;  // By value: whether it is among those.
};

}  // namespace skep::jit
