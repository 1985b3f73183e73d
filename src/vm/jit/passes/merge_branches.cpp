// Compilers for BPF turn each of several selects on one condition into a branch of its own. Where
// those stay branches, one does for all, and is mispredicted only once.

#include <algorithm>
#include <ranges>

#include "vm/jit/analysis/cfg.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

// Two ways from a branch that meet again after at most one block each.
struct Diamond {
  BlockId top;
  std::size_t taken;  // Which of the join's predecessors is reached if the branch is taken.
};

std::optional<Diamond> find_diamond(const Function& f, const Cfg& cfg, BlockId join) {
  const BlockList& ways = f.blocks[join].predecessors;
  if (ways.size() != 2) return std::nullopt;
  const BlockId top = cfg.idom(join);
  for (const BlockId way : ways) {
    const Block& arm = f.blocks[way];
    if (way != top && (arm.predecessors != BlockList{top} || arm.successors.size() != 1))
      return std::nullopt;
  }
  const BlockId taken = f.blocks[top].successors[0];
  return Diamond{top, ways[0] == (taken == join ? top : taken) ? 0U : 1U};
}

// Moves the phis of a diamond's join up to its top, which is the join of another.
bool merge(Function& f, const Cfg& cfg, BlockId join) {
  const std::optional<Diamond> lower = find_diamond(f, cfg, join);
  const std::optional<Diamond> upper = lower ? find_diamond(f, cfg, lower->top) : std::nullopt;
  if (!lower || !upper) return false;
  const Node& first = f.terminator(upper->top);
  const Node& second = f.terminator(lower->top);
  const bool is_opposite = second.condition == negated(first.condition);
  if (first.inputs != second.inputs || first.bits != second.bits ||
      (first.condition != second.condition && !is_opposite))
    return false;
  for (const BlockId way : f.blocks[join].predecessors) {
    if (way != lower->top && f.blocks[way].nodes.size() != 1) return false;
  }
  // Each phi moves up through the whole row, one diamond at a time.
  constexpr std::size_t kMostPhis = 16;
  std::vector<std::pair<Value, Inputs>> moved;
  for (const Value phi : f.blocks[join].nodes) {
    if (!f[phi].is(Op::kPhi)) break;
    if (moved.size() == kMostPhis) return false;
    Inputs inputs;
    for (const std::size_t way : {0, 1}) {
      const bool is_taken = (way == upper->taken) != is_opposite;
      const Value input = f[phi].inputs[is_taken ? lower->taken : 1 - lower->taken];
      const bool is_between = f[input].block == lower->top;
      if (is_between && !f[input].is(Op::kPhi)) return false;
      inputs.push_back(is_between ? f[input].inputs[way] : input);
    }
    moved.emplace_back(phi, std::move(inputs));
  }
  for (auto& [phi, inputs] : moved) {
    const Value above = f.add({.op = Op::kPhi, .inputs = std::move(inputs), .block = lower->top});
    f.blocks[lower->top].nodes.insert(f.blocks[lower->top].nodes.begin(), above);
    f[phi].inputs = {above, above};
  }
  f.decide_branch(lower->top, true);
  return true;
}

}  // namespace

void merge_branches(Function& function) {
  const Cfg cfg(function);
  bool changed = false;
  // From the end, so that a row of them gathers in the first.
  for (const BlockId block : std::views::reverse(cfg.order()))
    changed |= merge(function, cfg, block);
  if (changed) dce(function);
}

}  // namespace skep::jit
