// If-conversion. BPF has no conditional move, so `a < b ? x : y` arrives as a branch, and on varied
// data such a branch is often mispredicted. Where both arms are short and pure and meet again, they
// are computed unconditionally, and each phi at the join takes a select.
//
// A select is not always faster. A test for equality mostly goes one way, and so is allowed less
// work. A search whose next load depends on its last keeps its branches, which let rounds overlap.

#include <algorithm>
#include <ranges>

#include "vm/jit/analysis/loops.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

// One way from a branch: the block that it reaches, and the last one before that.
struct Arm {
  BlockId last;
  BlockId join;
  std::size_t cost = 0;
};

Arm follow(const Function& f, BlockId from, BlockId first) {
  const Block& block = f.blocks[first];
  const auto is_cheap = [&](Value value) {
    const Op op = f[value].op;
    return op == Op::kJump || (info(op).effect == Effect::kPure && !is_division(op));
  };
  if (block.predecessors.size() != 1 || block.successors.size() != 1 ||
      !std::ranges::all_of(block.nodes, is_cheap))
    return {from, first};
  return {first, block.successors[0], block.nodes.size() - 1};
}

// Whether a value is, or comes from, a load whose address an earlier round chose. A select would
// make each round of such a search wait for the load before, where a branch lets them overlap.
bool is_chased(const Function& f, const Loops& loops, Value value, bool is_address, int& budget) {
  const Node& node = f[value];
  if (node.block == kNoBlock || loops.around(node.block) == nullptr || --budget < 0) return false;
  if (node.is(Op::kPhi)) return is_address && !loops.induction(value);
  return std::ranges::any_of(node.inputs, [&](Value input) {
    return is_chased(f, loops, input, is_address || node.is(Op::kLoad), budget);
  });
}

bool convert(Function& f, BlockId block) {
  const Node branch = f.terminator(block);
  const Arm taken = follow(f, block, f.blocks[block].successors[0]);
  const Arm other = follow(f, block, f.blocks[block].successors[1]);
  constexpr std::size_t kMostWaysIn = 32;
  Block& join = f.blocks[taken.join];
  if (taken.join != other.join || join.predecessors.size() > kMostWaysIn) return false;
  const std::size_t first =
      std::ranges::find(join.predecessors, taken.last) - join.predecessors.begin();
  const std::size_t second =
      std::ranges::find(join.predecessors, other.last) - join.predecessors.begin();
  std::vector<Value> differing;
  for (auto phi = join.nodes.begin(); f[*phi].is(Op::kPhi); ++phi) {
    if (f[*phi].inputs[first] != f[*phi].inputs[second]) differing.push_back(*phi);
  }
  const std::size_t allowance = is_equality(branch.condition) ? 2 : 5;
  if (taken.cost + other.cost + differing.size() > allowance) return false;

  f.blocks[block].nodes.pop_back();
  for (const BlockId arm : {taken.last, other.last}) {
    if (arm == block) continue;
    NodeList& nodes = f.blocks[arm].nodes;
    for (const Value value : std::span(nodes).first(nodes.size() - 1))
      f[f.blocks[block].nodes.emplace_back(value)].block = block;
    nodes = {nodes.back()};
  }
  for (const Value phi : differing) {
    Node select = branch;
    select.op = Op::kSelect;
    select.inputs.append(std::array{f[phi].inputs[first], f[phi].inputs[second]});
    f[phi].inputs[first] = f[phi].inputs[second] = f.append(block, std::move(select));
  }
  f.append(block, {.op = Op::kJump, .site = branch.site});
  f.blocks[block].successors = {taken.join};
  if (other.last != block) join.predecessors[first] = block;
  return true;
}

}  // namespace

void if_convert(Function& function) {
  std::vector<bool> stays(function.size());
  {
    const Cfg cfg(function);
    const Loops loops(function, cfg);
    for (const BlockId block : function.layout) {
      int budget = 16;
      if (is_chased(function, loops, function.blocks[block].nodes.back(), false, budget))
        stays[function.blocks[block].nodes.back()] = true;
    }
  }
  // Each round sees one more level of nesting.
  constexpr int kMostRounds = 3;
  for (int round = 0; round < kMostRounds; ++round) {
    bool changed = false;
    for (const BlockId block : function.layout) {
      const Value last = function.blocks[block].nodes.back();
      if (function[last].is(Op::kBranch) && !stays[last]) changed |= convert(function, block);
    }
    if (!changed) return;
    dce(function);
  }
}

}  // namespace skep::jit
