// Range analysis, by abstract interpretation over the SSA form. A value's Fact is an interval of
// offsets from an origin: zero, a frame, the context, the packet or a map's value. Unlike the
// verifier, which walks one path at a time, this joins all paths, and so holds for any program.
//
// Each round walks the dominator tree. Passing a branch sharpens the facts of what it compared, and
// leaving the part of the tree that depends on the branch undoes that. Phis at the heads of loops
// are widened until a round changes none, and two rounds of narrowing then take back the excess. An
// induction variable with a known trip count gets its range directly.
//
// The packet's length is not a constant, so a packet pointer also carries how far the packet is
// known to go on past it, which a comparison with data_end establishes.

#include "vm/jit/analysis/range_analysis.h"

#include "base/limits.h"
#include "vm/jit/analysis/packet_fields.h"
#include "vm/map_base.h"

namespace skep::jit {
namespace {

// No packet, however it has grown, is longer.
constexpr std::int64_t kLongestPacket = 2 * limits::kPacketBytes;

// A packet lies at a low address, so offsets in this range cannot make a pointer pass 2^63. One
// that goes below zero is huge without a sign, and so is never found to be before the end.
constexpr Range kModestOffsets{-(1LL << 60), 1LL << 60};

}  // namespace

RangeAnalysis::RangeAnalysis(const Function& function, const Cfg& cfg, const Loops& loops,
                             ContextKind context)
    : function_(function),
      cfg_(cfg),
      loops_(loops),
      context_(context),
      known_bits_(function, cfg),
      facts_(function.size(), Fact::unreached()),
      arriving_(facts_),
      carried_(facts_),
      is_cyclic_(function.blocks.size()) {
  for (const BlockId block : cfg.order()) {
    for (const BlockId from : function.blocks[block].predecessors) {
      if (cfg.retreats(from, block)) is_cyclic_[block] = true;
    }
    for (const Value value : function.blocks[block].nodes) {
      if (is_cyclic_[block] && function[value].is(Op::kPhi)) cyclic_phis_.push_back(value);
    }
  }
  if (cyclic_phis_.empty()) return;

  constexpr int kMostRounds = 24;
  changed_ = true;
  for (int round = 0; changed_; ++round) {
    if (round == kMostRounds) phase_ = Phase::kGiveUp;
    run_round();
  }
  phase_ = Phase::kNarrow;
  run_round();
  run_round();
}

void RangeAnalysis::visit(NodeVisitor on_node, EdgeVisitor on_edge) {
  on_node_ = std::move(on_node);
  on_edge_ = std::move(on_edge);
  run_round();
}

void RangeAnalysis::run_round() {
  std::vector<std::size_t> marks;
  cfg_.walk(
      [&](BlockId block) {
        marks.push_back(undo_log_.size());
        enter(block);
      },
      [&](BlockId /*block*/) {
        undo_to(marks.back());
        marks.pop_back();
      });
  settle_phis();
}

// At the end of a round, a cyclic phi's `arriving_` holds what came back to it.
void RangeAnalysis::settle_phis() {
  changed_ = false;
  for (const Value phi : cyclic_phis_) {
    const Fact back = std::exchange(arriving_[phi], Fact::unreached());
    if (phase_ == Phase::kNarrow) {
      carried_[phi] = back;
      continue;
    }
    const Fact grown = phase_ == Phase::kGiveUp ? Fact{} : join(carried_[phi], back);
    if (grown == carried_[phi]) continue;
    carried_[phi] = widen(carried_[phi], grown);
    changed_ = true;
  }
}

void RangeAnalysis::enter(BlockId block) {
  const Block& here = function_.blocks[block];
  if (here.predecessors.size() == 1) assume_edge(here.predecessors[0], block);
  for (const Value value : here.nodes) {
    if (function_[value].is(Op::kPhi)) {
      const Fact entering = std::exchange(arriving_[value], Fact::unreached());
      const Fact counted = counted_fact(value);
      facts_[value] =
          counted.origin != Origin::kUnreached ? counted : join(entering, carried_[value]);
      continue;
    }
    if (on_node_) on_node_(value);
    if (info(function_[value].op).has_value) facts_[value] = derive(value);
  }
  pass_edges(block);
}

// Of a phi that steps through a loop with a known number of rounds; else unreached.
Fact RangeAnalysis::counted_fact(Value phi) const {
  if (!is_cyclic_[function_[phi].block]) return Fact::unreached();
  const std::optional<Induction> induction = loops_.induction(phi);
  if (!induction) return Fact::unreached();
  const std::optional<std::uint64_t> rounds = loops_.around(function_[phi].block)->max_trip_count;
  const Fact start = of(induction->start);
  // The tests on a packet pointer say more than the count of rounds does.
  if (!rounds || start.origin == Origin::kPacket) return Fact::unreached();
  const std::int64_t travel = induction->step * static_cast<std::int64_t>(*rounds - 1);
  const Fact fact = start.plus(Range::of(0).joined(Range::of(travel)));
  const bool never_wraps = induction->bits == 64 || fact.as_number().within(Range::of_bits(32));
  return never_wraps ? fact : Fact::unreached();
}

void RangeAnalysis::pass_edges(BlockId block) {
  const BlockList& successors = function_.blocks[block].successors;
  for (std::size_t i = 0; i < successors.size(); ++i) {
    const NodeList& nodes = function_.blocks[successors[i]].nodes;
    if (!function_[nodes.front()].is(Op::kPhi)) continue;
    const std::size_t mark = undo_log_.size();
    assume_edge(block, successors[i]);
    const std::size_t input = cfg_.edge_index(block, i);
    for (auto phi = nodes.begin(); function_[*phi].is(Op::kPhi); ++phi) {
      if (on_edge_) on_edge_(*phi, input);
      arriving_[*phi] = join(arriving_[*phi], of(function_[*phi].inputs[input]));
    }
    undo_to(mark);
  }
}

Fact RangeAnalysis::of(Value value) const {
  const Node& node = function_[value];
  if (node.is(Op::kConstant)) return Fact::number(Range::of(node.imm));
  Fact fact = facts_[value];
  // Its root may have been tested since this was computed.
  if (const auto [root, offset] = function_.displaced(value);
      root != value && root < facts_.size()) {
    const Fact fresh = facts_[root].plus(Range::of(offset));
    if (fresh.origin == fact.origin && !fresh.range.met(fact.range).is_empty()) {
      fact.range = fact.range.met(fresh.range);
      fact.room = std::max(fact.room, fresh.room);
    }
  }
  return fact;
}

Fact RangeAnalysis::derive_arithmetic(const Node& node) const {
  const Fact a = of(node.inputs[0]);
  const Fact b = of(node.inputs[1]);
  if (node.bits == 64 && a.is_pointer() != b.is_pointer()) {
    if (node.is(Op::kAdd)) return a.is_pointer() ? a.plus(b.range) : b.plus(a.range);
    if (node.is(Op::kSubtract) && a.is_pointer()) {
      return a.plus(apply(Op::kSubtract, 64, Range::of(0), b.range));
    }
  }
  return Fact::number(apply(node.op, node.bits, a.as_number(), b.as_number()));
}

Fact RangeAnalysis::derive_load(const Node& node) const {
  // After the packet has moved nothing is proved about it, but this still says where to look.
  if (packet_field_loaded_by(function_, node, context_) == state::kPacketData) {
    return {.origin = Origin::kPacket};
  }
  if (!node.sign_extends) return {};
  const std::int64_t half = std::int64_t{1} << (node.bytes * 8 - 1);
  return Fact::number({-half, half - 1});
}

Fact RangeAnalysis::derive(Value value) const {
  const Node& node = function_[value];
  Fact fact;
  if (is_binary(node.op)) {
    fact = derive_arithmetic(node);
  } else if (node.is(Op::kLoad)) {
    fact = derive_load(node);
  } else if (node.is(Op::kSelect)) {
    const std::optional<bool> outcome = decide(node);
    fact =
        outcome ? of(node.inputs[*outcome ? 2 : 3]) : join(of(node.inputs[2]), of(node.inputs[3]));
  } else if (node.is(Op::kSignExtend)) {
    const std::int64_t half = std::int64_t{1} << (node.imm - 1);
    const Range input = of(node.inputs[0]).as_number();
    if (node.bits == 64) fact.range = {-half, half - 1};
    if (input.within({0, half - 1})) fact.range = input;
  } else if (node.is(Op::kElement)) {
    fact = Fact::value_in(*node.object<vm::MapBase>().values());
  } else if (node.is(Op::kInlinedFrame)) {
    fact = Fact::pointer(Origin::kFrame);
  } else if (node.is(Op::kFindInHash)) {
    fact = join(Fact::value_in(*node.object<vm::MapBase>().values()), Fact::number(Range::of(0)));
  } else if (node.is(Op::kState)) {
    if (node.imm == state::kFrame) fact = Fact::pointer(Origin::kFrame);
    if (node.imm == state::kContext) fact = Fact::pointer(Origin::kContext);
    if (node.imm == state::kPacketData) fact = Fact::pointer(Origin::kPacket);
    if (node.imm == state::kPacketEnd) fact = Fact::pointer(Origin::kPacketEnd);
  }
  const auto possible = static_cast<std::int64_t>(known_bits_.possible(value));
  if (fact.is_number() && possible >= 0 && !fact.range.met({0, possible}).is_empty()) {
    fact.range = fact.range.met({0, possible});
  }
  return fact;
}

std::optional<bool> RangeAnalysis::decide(const Node& comparison) const {
  const Fact a = of(comparison.inputs[0]);
  const Fact b = of(comparison.inputs[1]);
  if (a.is_number() && b.is_number()) {
    if (assume(comparison.condition, comparison.bits, a.range, b.range).is_empty()) return false;
    if (assume(negated(comparison.condition), comparison.bits, a.range, b.range).is_empty())
      return true;
  } else if (is_equality(comparison.condition) && comparison.bits == 64 && b.is_null() &&
             a.origin == Origin::kMapValue && !a.may_be_null &&
             a.range.within(Range::of_bits(32))) {
    return comparison.condition == Condition::kNotEqual;
  }
  return std::nullopt;
}

void RangeAnalysis::assume_edge(BlockId from, BlockId to) {
  const Node& branch = function_.terminator(from);
  if (!branch.is(Op::kBranch)) return;
  const bool taken = function_.blocks[from].successors[0] == to;
  const Condition condition = taken ? branch.condition : negated(branch.condition);
  const Fact a = of(branch.inputs[0]);
  const Fact b = of(branch.inputs[1]);
  assume_comparison(condition, branch.bits, branch.inputs[0], b);
  assume_comparison(mirrored(condition), branch.bits, branch.inputs[1], a);
}

void RangeAnalysis::assume_comparison(Condition condition, unsigned bits, Value a, const Fact& b) {
  Fact fact = of(a);
  if (fact.is_number() && b.is_number()) {
    const Range left = assume(condition, bits, fact.range, b.range);
    // An edge that is never taken teaches nothing; deciding its branch will remove it.
    if (left.is_empty()) return;
    fact.range = left;
  } else if (bits == 64 && fact.may_be_null && b.is_null() && condition == Condition::kNotEqual) {
    fact.may_be_null = false;
  } else if (bits == 64 && fact.origin == Origin::kPacket && !fact.may_be_null &&
             b.origin == Origin::kPacketEnd && !b.may_be_null &&
             fact.range.within(kModestOffsets) &&
             (condition == Condition::kBelow || condition == Condition::kBelowOrEqual)) {
    fact.room = std::max<std::int64_t>(fact.room, condition == Condition::kBelow ? 1 : 0);
    fact.range.high = std::max(fact.range.low, std::min(fact.range.high, kLongestPacket));
  } else {
    return;
  }
  sharpen(a, fact);

  const auto [root, offset] = function_.displaced(a);
  if (root == a) return;
  Fact of_root = of(root);
  const Fact implied = fact.plus(Range::of(-offset));
  if (implied.origin != of_root.origin || of_root.range.met(implied.range).is_empty()) return;
  of_root.range = of_root.range.met(implied.range);
  of_root.room = std::max(of_root.room, implied.room);
  sharpen(root, of_root);
}

void RangeAnalysis::sharpen(Value value, const Fact& fact) {
  if (function_[value].is(Op::kConstant)) return;
  undo_log_.emplace_back(value, std::exchange(facts_[value], fact));
}

void RangeAnalysis::undo_to(std::size_t mark) {
  for (; undo_log_.size() > mark; undo_log_.pop_back()) {
    facts_[undo_log_.back().first] = undo_log_.back().second;
  }
}

}  // namespace skep::jit
