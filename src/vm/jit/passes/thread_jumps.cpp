// BPF has no flags and one exit, so compilers often set a register to a constant on each path, join
// the paths, and then test it. Inlining a function that returns a status leaves the same.

#include <algorithm>

#include "vm/jit/analysis/cfg.h"
#include "vm/jit/ir/copy_blocks.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

// The phi of this block that its branch compares with a constant, if the block is short.
Value find_tested_phi(const Function& f, BlockId block) {
  constexpr std::ptrdiff_t kMostNodes = 6;
  const Node& branch = f.terminator(block);
  if (!branch.is(Op::kBranch) || !f.constant_of(branch.inputs[1])) return 0;
  const NodeList& nodes = f.blocks[block].nodes;
  if (std::ssize(nodes) > kMostNodes && !f[nodes.end()[-kMostNodes - 1]].is(Op::kPhi)) return 0;
  Value tested = branch.inputs[0];
  while (is_binary(f[tested].op) && f[tested].block == block && f.constant_of(f[tested].inputs[1]))
    tested = f[tested].inputs[0];
  return f[tested].is(Op::kPhi) && f[tested].block == block ? tested : 0;
}

}  // namespace

void thread_jumps(Function& function) {
  const Cfg cfg(function);
  std::vector<BlockGroup> joins;
  std::vector<std::vector<BlockId>> sources;
  std::vector<bool> is_join(function.blocks.size());
  std::size_t allowance = 500 + function.size() / 2;
  for (const BlockId block : cfg.order()) {
    const BlockList& predecessors = function.blocks[block].predecessors;
    const Value phi = find_tested_phi(function, block);
    // A copy of a loop's head would be a second way in, and one of its end a second way round.
    if (phi == 0 ||
        std::ranges::any_of(
            predecessors,
            [&](BlockId from) { return cfg.retreats(from, block) || is_join[from]; }) ||
        std::ranges::any_of(function.blocks[block].successors,
                            [&](BlockId to) { return cfg.retreats(block, to); }))
      continue;
    std::vector<BlockId> known;
    for (std::size_t i = 0; i < predecessors.size(); ++i) {
      if (function.constant_of(function[phi].inputs[i])) known.push_back(predecessors[i]);
    }
    const std::size_t growth = known.size() * function.blocks[block].nodes.size();
    if (known.empty() || growth > allowance) continue;
    allowance -= growth;
    is_join[block] = true;
    joins.push_back({block});
    sources.push_back(std::move(known));
  }
  if (joins.empty()) return;

  isolate(function, joins);
  std::vector<std::vector<BlockId>> followers(function.blocks.size());
  for (std::size_t i = 0; i < joins.size(); ++i) {
    for (const BlockId from : sources[i]) {
      const BlockId copy = copy_blocks(function, joins[i]).front();
      function.redirect(from, joins[i].front(), copy);
      followers[from].push_back(copy);
    }
  }
  function.extend_layout(followers);
  build_ssa(function);
  gvn(function);
}

}  // namespace skep::jit
