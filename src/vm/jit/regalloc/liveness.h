#pragma once

#include <cstdint>
#include <vector>

#include "vm/jit/ir/function.h"

namespace skep::jit {

// A place in the code, with the blocks in reverse postorder. A node reads its inputs at its own
// position, and writes its result at the next. The phis and parameters of a block are all written
// at the block's start.
using Position = std::uint32_t;

struct LiveRange {
  Position begin = 0;
  Position end = 0;  // Just past the last position.
};

// In order, and not overlapping.
using LiveRanges = SmallVector<LiveRange, 2>;

struct Liveness {
  std::vector<Position> positions;  // By node.
  std::vector<LiveRanges> ranges;   // By value. Empty for one that needs no place.
};

// The ranges are exact, unless very many values live through very many blocks. Then they are
// longer.
Liveness find_liveness(const Function& function);

// Calls `visit` on each value that a node reads from a register or a spill slot.
template <typename Visit>
[[gnu::always_inline]] inline void for_each_operand(const Function& function, const Node& node,
                                                    Visit&& visit) {
  for (const Value input : node.inputs) {
    const Node& operand = function[input];
    if (!operand.fused) {
      if (operand.block != kNoBlock) visit(input);
      continue;
    }
    for (const Value part : operand.inputs) {
      if (function[part].block != kNoBlock) visit(part);
    }
  }
}

}  // namespace skep::jit
