#include "vm/jit/analysis/frequencies.h"

#include <algorithm>

namespace skep::jit {
namespace {

// Going straight to the exit is mostly what a failed test does.
bool gives_up(const Function& function, BlockId block) {
  const Block& here = function.blocks[block];
  const bool only_jumps = here.nodes.size() == 1 && here.successors.size() == 1;
  const Block& last = only_jumps ? function.blocks[here.successors[0]] : here;
  return last.successors.empty() &&
         (last.nodes.size() <= 2 || function[last.nodes.end()[-3]].is(Op::kPhi));
}

}  // namespace

float guess_probability(const Function& function, const Loops& loops, BlockId block) {
  const BlockList& successors = function.blocks[block].successors;
  const Node& branch = function.terminator(block);
  constexpr float kRare = 0.03F;
  if (!branch.is(Op::kBranch)) return 1;
  if (branch.is_rare) return kRare;
  const Loop* loop = loops.around(block);
  if (loop != nullptr) {
    const bool stays = loops.contains(*loop, successors[0]);
    if (stays != loops.contains(*loop, successors[1])) return stays ? 1 - kRare : kRare;
  }
  if (gives_up(function, successors[0]) != gives_up(function, successors[1]))
    return gives_up(function, successors[0]) ? kRare : 1 - kRare;
  // A loop that looks for something mostly does not find it.
  if (loop != nullptr && is_equality(branch.condition) &&
      function.constant_of(branch.inputs[1]) != 0)
    return branch.condition == Condition::kEqual ? 0.2F : 0.8F;
  // Compilers put what they think likelier straight after the branch.
  return 0.45F;
}

std::vector<float> estimate_frequencies(const Function& function, const Cfg& cfg,
                                        const Loops& loops) {
  // The chance of being reached in one round of the loops around a block.
  std::vector<float> reach(function.blocks.size());
  std::vector<float> frequencies(function.blocks.size());
  reach[0] = 1;
  for (const BlockId block : cfg.order()) {
    constexpr std::uint32_t kDeepest = 6;
    constexpr float kLeast = 0.01F;
    const Loop* loop = loops.around(block);
    frequencies[block] = std::max(reach[block], kLeast) *
                         static_cast<float>(1U << 3 * std::min(loops.depth(block), kDeepest));
    const BlockList& successors = function.blocks[block].successors;
    const float first = guess_probability(function, loops, block);
    for (std::size_t i = 0; i < successors.size(); ++i) {
      const BlockId next = successors[i];
      if (cfg.retreats(block, next)) continue;
      reach[next] += reach[block] * (i == 0 ? first : 1 - first);
      // What goes round again leaves later, by one exit or another.
      if (loop != nullptr && !loops.contains(*loop, next))
        reach[next] = std::min(1.0F, std::max(reach[next], reach[loop->header] * 0.9F));
    }
  }
  return frequencies;
}

}  // namespace skep::jit
