// Metering, which stops a checked run that would never end. The interpreter counts as it goes; here
// one charge at a loop's header pays for a whole round, and one at a function's entry for its body.
//
// A loop of the entry point is free if its trip count is known and all such loops together cost a
// small share of the limit. An irreducible cycle has no header, so every block that an edge
// retreats to pays an estimate. No cycle may go unpaid otherwise, or a program could spin in it.

#include <algorithm>

#include "vm/jit/analysis/loops.h"
#include "vm/jit/passes/helper_calls.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

// As check_arguments() charges for a call that is not trusted.
std::int64_t steps_of_helper(const Function& f, const Node& call, const Unit& unit) {
  const vm::MapBase* map = map_argument(f, call, unit);
  std::int64_t steps = call.object<vm::Helper>().traits.steps + call.bytes / 8;
  if (map != nullptr) steps += map->extra_steps();
  for (std::size_t i = 0; i < call.inputs.size(); ++i)
    steps += bytes_at_argument(f, call, map, i).value_or(0) / 8;
  return steps;
}

std::int64_t steps_of(const Function& f, const Node& node, const Unit& unit) {
  constexpr std::int64_t kStepsPerCall = 20;
  if (node.is(Op::kCallHelper) && node.trusted) return steps_of_helper(f, node, unit);
  return info(node.op).effect == Effect::kCall ? kStepsPerCall : 1;
}

void charge_at_top(Function& f, BlockId block, std::int64_t steps, vm::Site site) {
  NodeList& nodes = f.blocks[block].nodes;
  const auto first = std::ranges::find_if(nodes, [&](Value value) {
    return !f[value].is(Op::kPhi) && !f[value].is(Op::kParameter) && !f[value].is(Op::kState);
  });
  nodes.insert(first, f.add({.op = Op::kCharge,
                             .imm = std::min<std::int64_t>(steps, INT32_MAX),
                             .site = site,
                             .block = block}));
}

}  // namespace

void meter(Function& function, const Unit& unit) {
  if (!unit.checked()) return;
  const bool is_entry_point = function.is_entry_point;
  const Cfg cfg(function);
  const Loops loops(function, cfg);

  // By header, and for the entry block: the steps of one round, without those of inner loops.
  std::vector<std::int64_t> round_steps(function.blocks.size());
  std::vector<std::int64_t> block_steps(function.blocks.size());
  std::int64_t all_steps = 0;
  function.for_each_node([&](Value, const Node& node) {
    const Loop* loop = loops.around(node.block);
    const std::int64_t steps = steps_of(function, node, unit);
    round_steps[loop == nullptr ? 0 : loop->header] += steps;
    block_steps[node.block] += steps;
    all_steps += steps;
  });

  // An entry point runs at most 34 times, so its short counted loops cannot add up to much.
  auto allowance = static_cast<double>(unit.max_steps()) / 1024;
  const auto is_free = [&](const Loop& loop) {
    auto steps = static_cast<double>(round_steps[loop.header]);
    constexpr std::uint32_t kDeepestFree = 16;
    if (loop.depth > kDeepestFree) return false;
    for (const Loop* outer = &loop; outer != nullptr && steps <= allowance; outer = outer->parent) {
      if (!outer->max_trip_count) return false;
      steps *= static_cast<double>(*outer->max_trip_count);
    }
    if (!is_entry_point || loops.is_irreducible() || steps > allowance) return false;
    allowance -= steps;
    return true;
  };

  constexpr std::int64_t kGuess = 200;
  for (const BlockId block : cfg.order()) {
    // What else lies on such a cycle is unknown, so costly blocks pay for themselves.
    if (loops.is_irreducible() && block_steps[block] > kGuess / 4)
      charge_at_top(function, block, block_steps[block], function.terminator(block).site);
    const BlockList& predecessors = function.blocks[block].predecessors;
    const auto back =
        std::ranges::find_if(predecessors, [&](BlockId from) { return cfg.retreats(from, block); });
    if (back == predecessors.end()) continue;
    const vm::Site site = function.terminator(*back).site;
    const Loop* loop = loops.around(block);
    if (loop == nullptr || loop->header != block) {
      charge_at_top(function, block, std::min(all_steps, kGuess), site);
    } else if (!is_free(*loop)) {
      charge_at_top(function, block, round_steps[block], site);
    }
  }
  // Calls alone can multiply without end.
  if (!is_entry_point) charge_at_top(function, 0, round_steps[0], function.terminator(0).site);
}

}  // namespace skep::jit
