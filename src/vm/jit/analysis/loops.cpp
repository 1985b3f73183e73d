// Finds the natural loops, their nesting and their trip counts. An edge to a block that dominates
// its source is a back edge, and the loop is all that reaches that edge without passing the header.
// Headers are taken in postorder, so inner loops are found first. Any other retreating edge makes
// the graph irreducible, which bytecode is free to be.
//
// A trip count comes from a test, made in every round, of an induction variable against a constant.
// Checks are removed on the strength of it, so a counter that might wrap first gives no count.

#include "vm/jit/analysis/loops.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace skep::jit {
namespace {

// How many of first, first + step, ... pass a test before one fails; absent if that is not sure
// to happen before the numbers wrap.
std::optional<std::uint64_t> count_passes(Condition stays, unsigned bits, std::uint64_t first,
                                          std::int64_t step, std::uint64_t limit) {
  if (!holds(stays, bits, first, limit)) return 0;
  const std::uint64_t stride = step > 0 ? step : -step;
  const std::uint64_t distance = (step > 0 ? limit - first : first - limit) & low_bits(bits);
  constexpr std::uint64_t kTooMany = 1 << 30;
  if (distance >= kTooMany) return std::nullopt;
  // On the way to the limit the outcome stays the same, unless the numbers wrap.
  const Condition nears = step > 0 ? Condition::kLess : Condition::kGreater;
  if (!is_equality(stays) && distance != 0 &&
      !holds(is_signed(stays) ? nears : without_sign(nears), bits, first, limit))
    return std::nullopt;
  if (stays == Condition::kEqual) return 1;
  for (const std::uint64_t count : {distance / stride, distance / stride + 1}) {
    if (!holds(stays, bits, first + count * step, limit)) return count;
  }
  return std::nullopt;
}

}  // namespace

Loops::Loops(const Function& function, const Cfg& cfg, TripCounts trip_counts)
    : function_(function), cfg_(cfg), innermost_(function.blocks.size()) {
  if (cfg.header_count() == 0) return;
  outermost_.resize(function.blocks.size());
  loops_.reserve(cfg.header_count());  // So that they never move.
  std::vector<BlockId> pending;
  for (const BlockId header : std::views::reverse(cfg.order())) {
    if (!cfg.is_header(header)) continue;
    BlockList latches;
    for (const BlockId from : function.blocks[header].predecessors) {
      if (cfg.dominates(header, from)) {
        latches.push_back(from);
      } else if (cfg.retreats(from, header)) {
        is_irreducible_ = true;
      }
    }
    if (latches.empty()) continue;
    loops_.push_back({.header = header, .latches = std::move(latches)});
    claim_blocks(loops_.back(), pending);
  }
  number_nest();
  if (trip_counts == TripCounts::kSkip) return;
  for (Loop& loop : loops_) count_rounds(loop);
}

void Loops::number_nest() {
  std::vector<std::uint32_t> next_inside(loops_.size());
  std::uint32_t next_outermost = 0;
  for (Loop& loop : std::views::reverse(loops_)) {
    if (loop.parent != nullptr) loop.depth = loop.parent->depth + 1;
    std::uint32_t& next =
        loop.parent == nullptr ? next_outermost : next_inside[loop.parent - loops_.data()];
    loop.number = std::exchange(next, next + loop.family);
    next_inside[&loop - loops_.data()] = loop.number + 1;
  }
}

// Goes backwards from the latches, and steps over the inner loops, which were found first.
void Loops::claim_blocks(Loop& loop, std::vector<BlockId>& pending) {
  innermost_[loop.header] = outermost_[loop.header] = &loop;
  for (const BlockId latch : loop.latches) pending.push_back(latch);
  while (!pending.empty()) {
    BlockId block = pending.back();
    pending.pop_back();
    if (innermost_[block] == nullptr) {
      innermost_[block] = &loop;
    } else {
      Loop* top = innermost_[block];
      while (outermost_[top->header] != top) top = std::exchange(outermost_[top->header], &loop);
      if (top == &loop) continue;
      top->parent = outermost_[top->header] = &loop;
      loop.family += top->family;
      block = top->header;
    }
    for (const BlockId from : function_.blocks[block].predecessors) pending.push_back(from);
  }
}

std::optional<Induction> Loops::induction(Value phi) const {
  const Node& node = function_[phi];
  if (!node.is(Op::kPhi) || !around(node.block) || around(node.block)->header != node.block) {
    return std::nullopt;
  }
  constexpr std::size_t kMostWaysIn = 64;
  if (node.inputs.size() > kMostWaysIn) return std::nullopt;
  Induction found;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const bool from_latch =
        cfg_.dominates(node.block, function_.blocks[node.block].predecessors[i]);
    Value& known = from_latch ? found.next : found.start;
    if (known != 0 && known != node.inputs[i]) return std::nullopt;
    known = node.inputs[i];
  }
  const Node& next = function_[found.next];
  if (!next.is(Op::kAdd) || next.inputs[0] != phi || !function_.constant_of(next.inputs[1])) {
    return std::nullopt;
  }
  found.bits = next.bits;
  found.step = sign_extend(function_[next.inputs[1]].imm, next.bits);
  constexpr std::int64_t kLongestStep = 1 << 20;
  if (found.step == 0 || found.step > kLongestStep || found.step < -kLongestStep)
    return std::nullopt;
  return found;
}

std::optional<std::uint64_t> Loops::rounds_allowed_by(const Loop& loop, BlockId block) const {
  const Node& branch = function_.terminator(block);
  if (!branch.is(Op::kBranch) || tests_bits(branch.condition)) return std::nullopt;
  const BlockList& successors = function_.blocks[block].successors;
  const bool stays_if_taken = contains(loop, successors[0]);
  const std::optional<std::uint64_t> limit = function_.constant_of(branch.inputs[1]);
  if (!limit || stays_if_taken == contains(loop, successors[1])) return std::nullopt;

  // What is tested may be the counter plus a constant.
  Value phi = branch.inputs[0];
  std::uint64_t ahead = 0;
  unsigned exact_bits = 64;
  if (const Node& sum = function_[phi]; sum.is(Op::kAdd) && function_.constant_of(sum.inputs[1])) {
    phi = sum.inputs[0];
    ahead = function_[sum.inputs[1]].imm;
    exact_bits = sum.bits;
  }
  const std::optional<Induction> counter = induction(phi);
  if (!counter || function_[phi].block != loop.header) return std::nullopt;
  const std::optional<std::uint64_t> start = function_.constant_of(counter->start);
  if (!start || std::min(exact_bits, counter->bits) < branch.bits) return std::nullopt;
  const std::optional<std::uint64_t> passes =
      count_passes(stays_if_taken ? branch.condition : negated(branch.condition), branch.bits,
                   *start + ahead, counter->step, *limit);
  return passes ? std::optional(*passes + 1) : std::nullopt;
}

// Only a test that every round passes through can bound the loop.
void Loops::count_rounds(Loop& loop) const {
  BlockId block = loop.latches.front();
  for (const BlockId latch : loop.latches) block = cfg_.common_dominator(block, latch);
  constexpr int kMostTests = 256;
  for (int tests = 0; tests < kMostTests; ++tests, block = cfg_.idom(block)) {
    if (around(block) != &loop) {
      block = around(block)->header;
      continue;
    }
    const std::optional<std::uint64_t> rounds = rounds_allowed_by(loop, block);
    if (rounds && (!loop.max_trip_count || *rounds < *loop.max_trip_count)) {
      loop.max_trip_count = rounds;
      loop.counting_block = block;
    }
    if (block == loop.header) break;
  }
}

}  // namespace skep::jit
